"""Loads a registered model in a process of its own as `predict` would, and sees that it repeats its scores in time."""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from tasks.families import family_named
from tasks.family import Family
from tasks.intake.samples import Sample
from tasks.prediction.live import live_model
from tasks.promotion.records import Gate
from tasks.scoring import Row

SAMPLES = 5
TOLERANCE = 1e-3


class Job(BaseModel, ser_json_bytes="hex", val_json_bytes="hex"):
    family: str
    files: dict[str, Path]
    folder: Path
    samples: list[Sample]


class Result(BaseModel):
    losses: list[float]
    milliseconds: float


def perform(job: Job) -> Result:
    family = family_named(job.family)
    model, losses, times = live_model(family, job.files), [], []
    for sample in job.samples:
        pictures = family.test_pictures(sample, job.folder)
        start = time.perf_counter()
        answers = model.predict(pictures)
        times.append((time.perf_counter() - start) * 1000 / len(pictures))
        losses += [scored.loss for scored in family.score(sample, pictures, answers, None)]
    return Result(losses=losses, milliseconds=statistics.median(times))


def fresh_gates(
    family: Family, files: dict[str, Path], folder: Path, samples: Sequence[Sample], rows: Sequence[Row], budget: float
) -> list[Gate]:
    job = Job(family=family.name, files=files, folder=folder, samples=list(samples[:SAMPLES]))
    # -P keeps a `tasks.py` or `models/` in the working folder from standing in for ours.
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=job.model_dump_json().encode(), capture_output=True)
    if done.returncode:
        cause = (done.stderr.decode(errors="replace").strip().splitlines() or ["it was killed"])[-1]
        return [Gate(name="repeats", passed=False, reason=f"The model did not run in a fresh process: {cause}")]
    result = Result.model_validate_json(done.stdout.splitlines()[-1])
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
    print(perform(Job.model_validate_json(sys.stdin.buffer.read())).model_dump_json())
