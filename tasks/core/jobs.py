"""Jobs: work that can run in this process or on another host.

A job is a function, the files that it reads, and a folder that it writes to. `flows.cluster` sends jobs to Ray. A node
sees no workspace, so the files travel as bytes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from models.folders import CURVES
from tasks.core.store import write_whole

Files = dict[str, bytes]
"""By path in a folder. A single file has the path `.`."""


@dataclass(frozen=True)
class Job[Result]:
    """One piece of work. Its function gets the inputs by name and the folder `out`, wherever it runs."""

    work: Callable[[Mapping[str, Path], Path], Result]
    """A function of (inputs, out) that can be pickled."""
    inputs: Mapping[str, Path]
    out: Path
    families: tuple[str, ...]
    """The names of those whose code it runs. A node must have the same code."""


class Runner:
    """Runs jobs in this process, one at a time."""

    width = 1
    """How many run at once."""

    def run[Result](self, jobs: Iterable[Job[Result]]) -> Iterator[Result]:
        """Yield each job's result exactly once, in order."""
        return (job.work(job.inputs, job.out) for job in jobs)


LOCAL = Runner()


def read_files(path: Path) -> Files:
    """Return the content of a file, or of all files under a folder."""
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def write_files(path: Path, files: Files) -> None:
    """Write files under `path`. A stage's curves go last, since they show that its folder is whole."""
    for name in sorted(files, key=lambda name: name.endswith(CURVES)):
        write_whole(path / name, files[name], lasting=False)
