"""The workspace's git repository, and who is acting."""

import getpass
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tasks.errors import ServiceError

# A git hook that calls Linewarden would otherwise point it at the hook's own repository.
ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Commit:
    id: str
    author: str


@dataclass(frozen=True)
class Git:
    root: Path

    def _run(self, *arguments: str, check: bool = True, variables: dict[str, str] | None = None) -> str:
        environment = {name: value for name, value in os.environ.items() if name not in ELSEWHERE} | (variables or {})
        command = ["git", "-C", str(self.root), "-c", "commit.gpgsign=false", "-c", f"core.hooksPath={os.devnull}"]
        done = subprocess.run(
            [*command, *arguments], capture_output=True, encoding="utf-8", errors="replace", env=environment
        )
        if check and done.returncode:
            raise ServiceError(f"git {arguments[0]} failed in {self.root}: {done.stderr.strip()}")
        return done.stdout

    def init(self) -> None:
        self._run("init", "--quiet", "--initial-branch=main")

    def setting(self, key: str) -> str:
        return self._run("config", key, check=False).strip()

    def identity(self) -> str:
        who = os.environ.get("GIT_AUTHOR_EMAIL", "").strip() or self.setting("user.email") or getpass.getuser()
        return who.casefold()

    def differs(self, paths: Sequence[str]) -> bool:
        return bool(self._run("status", "--porcelain", "--ignored", "--untracked-files=all", "--", *paths))

    def commit(self, paths: Sequence[str], message: str, author: str) -> None:
        """Commit these paths if they changed, and nothing else, whatever is staged."""
        present = [path for path in paths if (self.root / path).exists()]
        if present and self.differs(present):
            self._run("add", "--force", "--", *present)
            who = {f"GIT_{role}_{part}": author for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
            self._run(
                "commit", "--quiet", "--allow-empty", "--message", message, "--only", "--", *present, variables=who
            )

    def drop_locks(self) -> None:
        for pattern in ("index.lock", "HEAD.lock", "refs/heads/**/*.lock"):
            for lock in (self.root / ".git").glob(pattern):
                lock.unlink(missing_ok=True)

    def tag(self, name: str, commit: str) -> None:
        self._run("-c", "tag.gpgsign=false", "tag", "--force", name, commit)

    def bundle(self, file: Path) -> None:
        self._run("bundle", "create", "--quiet", str(file), "--all")

    def clone(self, bundle: Path) -> None:
        """Into this folder, which is empty."""
        self._run("clone", "--quiet", str(bundle), ".")
        self._run("remote", "remove", "origin")

    def head(self) -> str:
        return self._run("rev-parse", "HEAD").strip()

    def changes(self, path: str, since: str | None = None) -> list[Commit]:
        """The commits that changed a file, newest first."""
        log = self._run("log", "--format=%H %ae", f"{since}..HEAD" if since else "HEAD", "--", path)
        return [Commit(line[: line.index(" ")], line.partition(" ")[2].casefold()) for line in log.splitlines()]

    def show(self, commit: str, path: str) -> str:
        """The file as it was, or nothing if it was not there."""
        return self._run("show", f"{commit}:./{path}", check=False)

    def lines_ever_added(self, path: str) -> list[str]:
        log = self._run("log", "--format=", "--patch", "--no-color", "--no-ext-diff", "--", path, check=False)
        return [line[1:] for line in log.splitlines() if line.startswith("+") and not line.startswith("+++")]
