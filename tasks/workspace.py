"""A workspace: a git and DVC repository with settings, data, and embedded state."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tasks.errors import UsageError
from tasks.git import Git
from tasks.progress import say
from tasks.store import Store

PARAMS = "params.yaml"
GATES = "gates.yaml"
GRAPH = "dvc.yaml"
RUN = "run.yaml"
TUNED = "tuned.yaml"
PLAN = "plan.yaml"
HEAD = "ledger.head"

_PACKAGED = Path(__file__).with_name("shipped")
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1]
"""Where the files of a new workspace lie: in the wheel, or at the root of a checkout."""


@dataclass(frozen=True)
class Workspace:
    root: Path
    actor: str

    @classmethod
    def find(cls, start: Path) -> "Workspace | None":
        for folder in (start.resolve(), *start.resolve().parents):
            if (folder / ".linewarden").is_dir() or all((folder / name).is_file() for name in (GRAPH, GATES)):
                return cls(folder, Git(folder).identity())
        return None

    @classmethod
    def open(cls, start: Path) -> "Workspace":
        if workspace := cls.find(start):
            return workspace
        raise UsageError(f"{start.resolve()} is not in a workspace. Make one with `linewarden init DIR`, or use -C.")

    @property
    def git(self) -> Git:
        return Git(self.root)

    @property
    def state(self) -> Path:
        (self.root / ".linewarden").mkdir(exist_ok=True)
        return self.root / ".linewarden"

    @property
    def store(self) -> Store:
        return Store(self.state / "store")

    def data(self, family: str) -> Path:
        return self.root / "data" / family

    def lock(self, name: str) -> FileLock:
        """An operating-system lock, which a killed process gives up."""
        return FileLock(self.state / f"{name}.lock", is_singleton=True)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Queue behind any other command that changes data or trains. Decisions and predictions never take this."""
        lock = self.lock("work")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say("Another ingest or retrain is running in this workspace. Waiting for it to finish.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def commit(self, paths: Sequence[str], message: str) -> None:
        with self.lock("git"):
            marker = self.state / "committing"
            if marker.exists():
                # Our last commit was cut off, so a lock of git's that outlasts a moment is that commit's.
                time.sleep(1)
                self.git.drop_locks()
            marker.touch()
            try:
                self.git.commit(paths, message, self.actor)
            finally:
                marker.unlink()
