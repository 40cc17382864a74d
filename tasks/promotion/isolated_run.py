"""Loads a registered model in a process of its own as `predict` would, and sees that it repeats its scores in time."""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from tasks.domain.samples import Sample
from tasks.evaluation.scoring import Row, shown_sample
from tasks.families import family_named
from tasks.inference.loading import Runnable, load_pipeline
from tasks.ledger.records import Gate
from tasks.settings.models import Model

SAMPLES = 5
TOLERANCE = 1e-3


class Request(BaseModel, ser_json_bytes="hex", val_json_bytes="hex"):
    family: str
    model: Runnable
    folder: Path
    samples: list[Sample]


class Reply(BaseModel):
    losses: list[float]
    milliseconds: float


def perform(request: Request) -> Reply:
    family = family_named(request.family)
    pipeline = load_pipeline(family, request.model)
    losses = []
    times = []
    for sample in request.samples:
        shown = shown_sample(family, pipeline, sample, request.folder)
        start = time.perf_counter()
        ((_, result),) = pipeline.run_in_minibatches([shown])
        times.append((time.perf_counter() - start) * 1000 / len(shown.pictures))
        losses += [scored.loss for scored in family.score(sample, shown.pictures, result.predictions, None)]
    return Reply(losses=losses, milliseconds=statistics.median(times))


def isolated_gates(
    model: Model, runnable: Runnable, folder: Path, samples: Sequence[Sample], rows: Sequence[Row], budget: float
) -> list[Gate]:
    """Return the gates `repeats` and `latency`. A model that does not run there gives one failed gate."""
    request = Request(family=model.family.name, model=runnable, folder=folder, samples=list(samples[:SAMPLES]))
    # -P keeps a `tasks.py` or `models/` in the working folder from standing in for ours.
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=request.model_dump_json().encode(), capture_output=True)
    if done.returncode:
        cause = (done.stderr.decode(errors="replace").strip().splitlines() or ["it was killed"])[-1]
        return [Gate(name="repeats", passed=False, reason=f"The model did not run in a fresh process: {cause}")]
    result = Reply.model_validate_json(done.stdout.splitlines()[-1])
    pairs = zip(result.losses, rows, strict=False)
    same = all(math.isclose(loss, row.loss, rel_tol=TOLERANCE, abs_tol=TOLERANCE) for loss, row in pairs)
    repeats = f"In a fresh process the model loads, and {'repeats' if same else 'does not repeat'} its scores."
    speed = f"A picture takes {result.milliseconds:.0f} ms; the budget is {budget:g} ms."
    return [
        Gate(name="repeats", passed=same, reason=repeats),
        Gate(
            name="latency", passed=result.milliseconds <= budget, reason=speed, value=result.milliseconds, bound=budget
        ),
    ]


if __name__ == "__main__":
    print(perform(Request.model_validate_json(sys.stdin.buffer.read())).model_dump_json())
