# The order and inputs of all stages. This file is Linewarden's: it is replaced after an upgrade.
# Settings go in params.yaml. run.yaml lists, for each stage, the families that use it.
vars:
  - run.yaml:stages

stages:
  plan:
    cmd: linewarden stage plan
    # The plan holds a digest of the installed code, whose changes DVC cannot see.
    always_changed: true
    deps: [params.yaml, run.yaml, tuned.yaml]
    outs:
      - plan.yaml: {cache: false}

  prepare:
    foreach: ${stages.prepare}
    do:
      cmd: linewarden stage prepare@${item}
      deps: ["data/${item}/manifest.parquet"]
      params: [plan.yaml: ["${item}.prepare"]]
      outs: ["stages/${item}/train.pack", "stages/${item}/val.pack"]

  # SE-f-AnoGAN, the tower family's paper recipe.
  digits:
    foreach: ${stages.digits}
    do:
      cmd: linewarden stage digits@${item}
      params: [plan.yaml: ["${item}.digits"]]
      outs: ["stages/${item}/digits"]

  gan:
    foreach: ${stages.gan}
    do:
      cmd: linewarden stage gan@${item}
      deps: ["stages/${item}/train.pack"]
      params: [plan.yaml: ["${item}.gan"]]
      outs: ["stages/${item}/gan"]

  encoder:
    foreach: ${stages.encoder}
    do:
      cmd: linewarden stage encoder@${item}
      deps: ["stages/${item}/train.pack", "stages/${item}/gan"]
      params: [plan.yaml: ["${item}.encoder"]]
      outs: ["stages/${item}/encoder"]

  transfer:
    foreach: ${stages.transfer}
    do:
      cmd: linewarden stage transfer@${item}
      deps: ["stages/${item}/digits"]
      params: [plan.yaml: ["${item}.transfer"]]
      outs: ["stages/${item}/transfer"]

  finetune:
    foreach: ${stages.finetune}
    do:
      cmd: linewarden stage finetune@${item}
      deps: ["stages/${item}/train.pack", "stages/${item}/val.pack", "stages/${item}/encoder", "stages/${item}/transfer"]
      params: [plan.yaml: ["${item}.finetune"]]
      outs: ["stages/${item}/finetune"]

  # Recipes of one stage.
  paper:
    foreach: ${stages.paper}
    do:
      cmd: linewarden stage paper@${item}
      deps: ["stages/${item}/train.pack", "stages/${item}/val.pack"]
      params: [plan.yaml: ["${item}.paper"]]
      outs: ["stages/${item}/paper"]

  modern:
    foreach: ${stages.modern}
    do:
      cmd: linewarden stage modern@${item}
      deps: ["stages/${item}/train.pack", "stages/${item}/val.pack"]
      params: [plan.yaml: ["${item}.modern"]]
      outs: ["stages/${item}/modern"]

  # What `dvc metrics`, `dvc plots` and `dvc exp show` read. Test metrics stay with the gates.
  score:
    foreach: ${stages.score}
    do:
      cmd: linewarden stage score@${key}
      deps: ["stages/${item.model}/val.pack", "stages/${item.model}/${item.final}"]
      metrics:
        - scores/${key}.json: {cache: false}
      plots:
        - scores/${key}: {cache: false, x: step}
