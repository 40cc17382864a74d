"""Work that can run here or on another host: a function, the files that it reads, and a folder that it writes to.

`flows.cluster` carries errands to Ray. A node sees no workspace, so the files travel as bytes.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from models.folders import CURVES
from tasks.code import handling_digest
from tasks.errors import ServiceError
from tasks.families import family_named
from tasks.store import write_whole

Result = TypeVar("Result")
Files = dict[str, bytes]
"""By path in a folder. A single file has the path `.`."""


@dataclass(frozen=True)
class Errand(Generic[Result]):
    work: Callable[[Mapping[str, Path], Path], Result]
    """A function of (inputs, out) that can be pickled."""
    inputs: Mapping[str, Path]
    out: Path
    families: tuple[str, ...]
    """Those whose code it runs."""


class Runner:
    """Runs errands in this process."""

    width = 1
    """How many run at once."""

    def run(self, errands: Iterable[Errand[Result]]) -> Iterator[Result]:
        """Each errand's result exactly once, in order."""
        return (errand.work(errand.inputs, errand.out) for errand in errands)


HERE = Runner()


def read_files(path: Path) -> Files:
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def write_files(path: Path, files: Files) -> None:
    """A stage's curves go last, since they show that its folder is whole."""
    for name in sorted(files, key=lambda name: name.endswith(CURVES)):
        write_whole(path / name, files[name], lasting=False)


def code_of(errand: Errand[Any]) -> list[str]:
    return [handling_digest(family_named(name)) for name in errand.families]


def run_away(errand: Errand[Result], inputs: Mapping[str, Files], code: list[str]) -> tuple[Result, Files]:
    """What a node does: the errand, in a passing folder. Returns its result and what it wrote."""
    if code_of(errand) != code:
        raise ServiceError("A Ray node has other versions of Linewarden or its libraries. Install the same on all.")
    with tempfile.TemporaryDirectory() as scratch:
        places = {name: Path(scratch, str(number)) for number, name in enumerate(errand.inputs)}
        for name, files in inputs.items():
            write_files(places[name], files)
        (result,) = HERE.run([replace(errand, inputs=places, out=(out := Path(scratch, "out")))])
        return result, read_files(out)
