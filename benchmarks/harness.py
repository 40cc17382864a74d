"""What the benchmarks share: the data option, timed commands, and results as data files."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from models.packs import Pack
from models.run import Run
from tasks.families.insulator_scores import metric, score_photo
from tasks.intake.samples import Box

RESULTS = Path(__file__).with_name("results")


@dataclass(frozen=True)
class Timed:
    value: Any
    status: int
    seconds: float
    peak_mb: int


def options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the folder of public data sets; see docs/benchmarks.md")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "linewarden-benchmarks"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    return parser


def linewarden(*arguments: object, actor: str = "engineer@example.org", accept: tuple[int, ...] = (0,)) -> Timed:
    """Run the installed command as a user would."""
    start = time.perf_counter()
    command = ["linewarden", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"GIT_AUTHOR_EMAIL": actor}) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in accept:
        sys.exit(f"{' '.join(command)} exited with {process.returncode}")
    return Timed(
        json.loads(printed), process.returncode, round(time.perf_counter() - start, 2), usage.ru_maxrss // 1024
    )


def save(folder: Path, name: str, result: dict[str, Any]) -> None:
    threads = os.environ.get("OMP_NUM_THREADS", os.cpu_count())
    content = json.dumps(
        {"machine": f"{platform.machine()}, {os.cpu_count()} cores", "threads": int(threads), **result}, indent=2
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(content + "\n")
    print(content)


def train(function: Callable[..., None], config: object, out: Path, **inputs: Path) -> Path:
    """Run one stage of `models/` by itself."""
    out.mkdir(parents=True, exist_ok=True)
    function(config, inputs, out, Run())
    return out


def detector_ap50(model: Any, pack: Pack, change: Callable[[Any, int], Any] = lambda picture, _: picture) -> float:
    """On a pack's pictures, each changed by a function of (picture, index)."""
    rows = []
    for index, sample in enumerate(pack):
        truth = [Box(pack.classes[label], *box) for label, box in zip(sample["labels"], sample["boxes"], strict=True)]
        rows.append(score_photo(truth, model.predict([change(sample["picture"], index)])[0].boxes).values)
    return round(metric("ap50", rows), 4)
