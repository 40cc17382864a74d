"""Samples a second of each recipe's training on the `cpu` preset, in turn with a tutorial's loop."""

import time
from dataclasses import replace
from itertools import islice
from pkgutil import resolve_name
from unittest.mock import patch

import tutorial_training
from harness import ingested, options, packed, save
from untrained import untrained_classifier

from models.run import Run
from tasks.datasets.versions import current_samples
from tasks.formats.manifest import in_split
from tasks.settings.models import model_named

WARM_UP = 3
RECIPES = {
    "tower paper": ("tower-tilt", ["gan", "encoder", "finetune"]),
    "tower modern": ("tower-tilt", ["modern"]),
    "raindrop paper": ("raindrop", ["paper"]),
    "raindrop modern": ("raindrop", ["modern"]),
    "insulator paper": ("cplid", ["paper"]),
    "insulator modern": ("cplid", ["modern"]),
}
parser = options(__doc__)
parser.add_argument("--share", type=int, default=100, help="time one step in so many of the preset's")
parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=RECIPES)
arguments = parser.parse_args()


def ours(function, config, inputs, out):
    times = []
    out.mkdir(parents=True, exist_ok=True)
    # A whole run's ten validations would outweigh so few steps, and the baseline has none.
    with patch("models.training._is_due", lambda *_: False):
        resolve_name(function)(config, inputs, out, Run(progress=lambda *_: times.append(time.perf_counter())))
    return times[-1] - times[WARM_UP - 1]


def theirs(loop, steps):
    with patch("models.hardware.has_bf16", bool), patch("models.insulator.rcnn.has_bf16", bool):
        times = [time.perf_counter() for _ in islice(loop, steps)]
    return times[-1] - times[WARM_UP - 1]


results = {}
for recipe in arguments.recipes:
    (data, stages), model = RECIPES[recipe], model_named(recipe.split()[0])
    site = ingested(arguments, data)
    inputs, samples = packed(site, model), in_split(current_samples(site, model.name), "train")
    inputs["transfer"] = untrained_classifier(arguments.work / "training/transfer")
    seen, our_seconds, their_seconds = 0, 0, 0
    for stage in stages:
        config = model.family.stages[stage].config()
        config = replace(config, steps=(steps := config.steps // arguments.share) + WARM_UP)
        # The baseline has the first look alone.
        config = replace(config, close_look=False) if hasattr(config, "close_look") else config
        seen += steps * config.batch * getattr(config, "critic_steps", 1)
        inputs[stage], loop = arguments.work / "training" / stage, getattr(tutorial_training, f"{model.name}_{stage}")
        # Each side runs twice, in turn, and its better time counts. The DataLoader gets no workers, and then two.
        rounds = [
            (
                ours(model.family.stages[stage].function, config, inputs, inputs[stage]),
                theirs(loop(config, samples, site.data(model.name), workers), config.steps),
            )
            for workers in (0, 2)
        ]
        our_seconds, their_seconds = our_seconds + min(r[0] for r in rounds), their_seconds + min(r[1] for r in rounds)
    rates = {"linewarden": round(seen / our_seconds, 1), "tutorial": round(seen / their_seconds, 1)}
    results[recipe] = rates | {"ratio": round(their_seconds / our_seconds, 2)}
save(arguments.results, "training", {"share": arguments.share, "samples_a_second": results})
