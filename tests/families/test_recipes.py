"""The three real families, through the whole flow on the `smoke` preset."""

import json
import sys
from pkgutil import resolve_name

import numpy as np
import pytest
from PIL import Image

from models import training
from models.run import Run
from tasks.families import family_named
from tasks.inference.loading import load_predictor
from tasks.inference.onnx_graph import Graph, make_graph
from tasks.operations.survey.sample import render
from tasks.settings.graph import node
from tasks.settings.models import model_named
from tasks.settings.params import stage_config
from tasks.settings.plan import planned
from tests.drawing import save, scene, write
from tests.sites import new_site

pytestmark = pytest.mark.slow
COUNTS = {"tower": 12, "raindrop": 8, "insulator": 12}
PARAMS = """
preset: smoke
tower: {modern: {pretrained: false}}
raindrop: {paper: {pretrained: false}}
insulator: {prepare: {side: 96}, paper: {pretrained: false}, modern: {pretrained: false}}
"""
OUTSIDER = """
import json, sys, mlflow, pandas
sys.modules["models"] = sys.modules["tasks"] = None
photo = pandas.DataFrame({"photo": [open(sys.argv[1], "rb").read()]})
answers = {name: mlflow.pyfunc.load_model(f"models:/{name}/1").predict(photo).iloc[0] for name in sys.argv[2:]}
open("outsider.png", "wb").write(answers["raindrop"]["picture"])
print(json.dumps([answers["tower"]["score"], json.loads(answers["insulator"]["boxes"])]))
"""


@pytest.fixture(scope="module")
def site(prefect, tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    site = new_site(folder / "杆塔 site")
    write(site.root / "params.yaml", PARAMS)
    for family, count in COUNTS.items():
        site("ingest", family, render(family, folder / family, count))
    site.first = site.run("retrain")
    return site


def test_untrained_models_are_registered_and_fail_their_gates(site):
    assert site.first.status == 4, site.first.text
    models = site.first.value["models"]
    assert [(model["family"], model["passed"]) for model in models] == [(family, False) for family in COUNTS]
    assert all(gate["passed"] for model in models for gate in model["gates"] if gate["name"] in ("repeats", "leakage"))
    assert json.loads(site.shell("dvc", "status", "--json").stdout) == {"plan": ["always changed"]}


def test_mlflow_has_the_curves_and_plots(site):
    drawn = {path.stem for path in (site.root / ".linewarden/artifacts").rglob("*.png")}
    assert drawn >= {"real-then-generated", "t-sne", "score-histogram", "roc", "confusion-matrix", "worst"}
    assert drawn >= {"rainy-attention-steps-cleaned-clean", "precision-and-recall-insulator"}
    client = site.mlflow()
    (run,) = client.search_runs([client.get_experiment_by_name("tower").experiment_id], "params.recipe = 'paper'")
    assert len(client.get_metric_history(run.info.run_id, "gan/wasserstein")) == 4
    assert (run.data.params["encoder.lambda"], run.inputs.dataset_inputs[0].dataset.name) == ("0.01", "tower")


def test_an_outsider_gets_from_mlflow_what_predict_gives(site):
    photo = save(site.root / "photos/a.png", scene(3, (150, 101)))
    uri = f"sqlite:///{site.root}/.linewarden/mlflow.db"
    score, boxes = json.loads(
        site.shell(sys.executable, "-c", OUTSIDER, photo, *COUNTS, MLFLOW_TRACKING_URI=uri).stdout
    )
    lines = {}
    for family in COUNTS:
        site("predict", family, photo, "--out", family, "--version", 1)
        lines[family] = json.loads((site.root / family / "predictions.jsonl").read_text())
    assert score == pytest.approx(lines["tower"]["score"], abs=1e-4)
    # Among an untrained network's weak boxes, rounding decides which of two equal neighbours is the peak.
    scores = [[box["score"] for box in found[:5]] for found in (boxes, lines["insulator"]["boxes"])]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    ours = Image.open(site.root / "raindrop" / lines["raindrop"]["output"])
    assert np.allclose(ours, Image.open(site.root / "outsider.png"), atol=1)


@pytest.mark.parametrize("recipe", ["paper", "modern"])
def test_a_detectors_graph_can_find_nothing(site, recipe):
    family, picture = family_named("insulator"), np.asarray(scene(1))
    model = load_predictor(family, site.root / "stages/insulator" / recipe)
    network = model.network
    bias = network.score.bias if recipe == "modern" else network.detector.roi_heads.box_predictor.cls_score.bias[1:]
    bias.data -= 50
    graph = Graph(make_graph(family, model, picture), family, vars(model.spec))
    assert graph.repeats_probe()
    assert [answer.boxes for answer in graph.predict([picture, picture[:20]])] == [[], []]


@pytest.mark.parametrize("family", COUNTS)
def test_a_review_saves_as_one_file_and_prints(site, family):
    assert "Failed" in site("review", family, "--out", "review.html", as_json=False)
    assert "data:image/jpeg" in (site.root / "review.html").read_text()


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("tower", "gan"),
        ("tower", "transfer"),
        ("tower", "finetune"),
        *((f, s) for f in ("raindrop", "insulator") for s in ("paper", "modern")),
    ],
)
def test_an_interrupted_stage_ends_with_the_same_weights(site, tmp_path, monkeypatch, name, stage):
    model, paths = model_named(name), node(name, stage)
    config = stage_config(model, stage, planned(site.workspace, model)[stage]["settings"])
    function, inputs = (
        resolve_name(model.family.stages[stage].function),
        {k: site.root / p for k, p in paths.inputs.items()},
    )
    steps_left = []

    def stop(done, total):
        steps_left.append(total - done)
        if steps_left[-1] == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    run = Run(checkpoints=tmp_path / "checkpoints", progress=stop)
    with pytest.raises(KeyboardInterrupt):
        function(config, inputs, tmp_path, run)
    function(config, inputs, tmp_path, run)
    assert (steps_left.count(2), steps_left.count(1), steps_left[-1]) == (1, 1, 0)
    assert (tmp_path / "weights.safetensors").read_bytes() == (
        site.root / paths.outputs[stage] / "weights.safetensors"
    ).read_bytes()


def test_trials_share_a_gan_and_a_new_lambda_keeps_it(site, tmp_path, monkeypatch):
    from models.tower import paper

    site, alphas, train_gan = site.copy(tmp_path / "site"), [], paper.gan
    monkeypatch.setattr(paper, "gan", lambda config, *rest: (alphas.append(config.alpha), train_gan(config, *rest)))
    options = "retrain", "tower", "--recipe", "paper", "--trials", 3
    site.run(*options)
    assert alphas == [10]
    (model,) = site.run(*options, "--set", "tower.encoder.lambda=0.7", "--trials", 0).value["models"]
    assert [stage["name"] for stage in model["stages"] if not stage["cached"]] == ["encoder", "finetune"]
    assert alphas == [10]


def test_the_detectors_trials_share_their_first_steps_and_leave_the_final_weights_alone(site, tmp_path, monkeypatch):
    from models.insulator.centres import CentreDetector

    site, steps, losses = site.copy(tmp_path / "site"), [], CentreDetector.losses
    options = "retrain", "insulator", "--recipe", "modern", "--set", "seed=1"
    untuned = site.copy(tmp_path / "untuned")
    untuned.run(*options)
    monkeypatch.setattr(CentreDetector, "losses", lambda *arguments: (steps.append(1), losses(*arguments))[1])
    site.run(*options, "--trials", 1)
    assert len(steps) == 1
    assert len({one("lineage", "insulator", 2)["weights_sha256"] for one in (site, untuned)}) == 1
    assert not list(site.workspace.features.rglob("checkpoint.safetensors"))
