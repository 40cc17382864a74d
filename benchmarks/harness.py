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
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from models.packs import Pack
from models.run import Run
from tasks.core.workspace import Workspace
from tasks.datasets.readiness import version_data
from tasks.domain.samples import Box
from tasks.families.insulator.scores import metric, score_photo
from tasks.operations.opening import open_workspace
from tasks.settings.models import Model
from tasks.training.stages import prepare

RESULTS = Path(__file__).with_name("results")
SETS = {
    "tower-tilt": ("tower", ["train", "val", "test"]),
    "raindrop": ("raindrop", ["train", "test"]),
    "insulator-faults": ("insulator", []),
    "cplid": ("insulator", []),
    "thermal": ("insulator", []),
}


@dataclass(frozen=True)
class Timed:
    value: Any
    status: int
    seconds: float
    peak_mb: int

    @property
    def cost(self) -> dict[str, float]:
        return {"seconds": self.seconds, "peak_mb": self.peak_mb}


def options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the folder of public data sets; see docs/benchmarks.md")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "linewarden-benchmarks"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    return parser


def timed(command: list[object], accept: tuple[int, ...] = (0,), **variables: str) -> Timed:
    """Its value is what it printed."""
    start, words = time.perf_counter(), list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in accept:
        sys.exit(f"{' '.join(words)} exited with {process.returncode}")
    return Timed(printed, process.returncode, round(time.perf_counter() - start, 2), usage.ru_maxrss // 1024)


def linewarden(*arguments: object, actor: str = "engineer@example.org", accept: tuple[int, ...] = (0,)) -> Timed:
    """Run the installed command as a user would."""
    run = timed(["linewarden", "--json", *arguments], accept, GIT_AUTHOR_EMAIL=actor)
    return replace(run, value=json.loads(run.value))


def ingested(arguments: argparse.Namespace, data: str) -> Workspace:
    """The workspace of a public data set, made on first use."""
    (family, splits), source, root = SETS[data], arguments.data.resolve() / data, arguments.work / data
    if not root.exists():
        linewarden("init", root)
        if data == "thermal":
            (root / "params.yaml").write_text("intake: {labels: {puntoLinea: hot, puntoSub: hot}}\n")
        for delivery in [[source / split, "--split", split] for split in splits] or [[source]]:
            linewarden("-C", root, "ingest", family, *delivery)
    return open_workspace(root)


def packed(site: Workspace, model: Model) -> dict[str, Path]:
    version_data(site, model, seed=0)
    packs = {split: site.root / "stages" / model.name / f"{split}.pack" for split in ("train", "val")}
    prepare(site, model, {"settings": {}}, packs)
    return packs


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
