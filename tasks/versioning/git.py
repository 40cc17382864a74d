"""The workspace's git repository, and who is acting."""

import getpass
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tasks.errors import ServiceError, UsageError

# A git hook that calls Linewarden would otherwise point it at the hook's own repository.
ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
BRANCH = "main"
SHARED = f"refs/remotes/origin/{BRANCH}"


@dataclass(frozen=True)
class Commit:
    id: str
    author: str


def _as(author: str) -> dict[str, str]:
    return {f"GIT_{role}_{part}": author for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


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
        self._run("init", "--quiet", f"--initial-branch={BRANCH}")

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
            options = "--quiet", "--allow-empty", "--message", message, "--only"
            self._run("commit", *options, "--", *present, variables=_as(author))

    def remove(self, paths: Sequence[str], message: str, author: str) -> None:
        self._run("rm", "--quiet", "--ignore-unmatch", "--", *paths)
        self._run("commit", "--quiet", "--message", message, variables=_as(author))

    def share_with(self, address: str) -> None:
        """Make an empty repository the remote."""
        if self._run("ls-remote", "--heads", "--", address):
            raise UsageError("The team's git repository is not empty. To join its team, clone it.")
        self._run("branch", "-M", BRANCH)
        self._run("remote", "add", "--", "origin", address)

    def fetch(self) -> None:
        self._run("fetch", "--quiet", "--force", "--tags", "origin")

    def _on_branch(self) -> None:
        if self._run("branch", "--show-current").strip() != BRANCH:
            raise UsageError(f"A team works on the branch {BRANCH}. Run `git switch {BRANCH}` in {self.root}.")

    def pull(self, generated: Sequence[str], author: str) -> None:
        """Merges, since the ledger names commits. Of `generated` files that both sides changed, the remote's stand."""
        self._on_branch()
        self.fetch()
        if not self._run("for-each-ref", "--no-merged", "HEAD", SHARED):
            return
        incoming = self._run("diff", "--name-only", "-z", f"HEAD...{SHARED}").split("\0")
        self.commit([path for path in generated if path in incoming], "Keep what a stopped command left", author)
        try:
            self._run("merge", "--quiet", "--no-edit", "--ff", SHARED, variables=_as(author))
        except ServiceError:
            if not (clashes := self._run("diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]):
                raise
            if own := [path for path in clashes if path not in generated]:
                self._run("merge", "--abort")
                raise UsageError(f"You and a teammate both changed {own[0]}. Merge with `git pull` first.") from None
            self._run("checkout", SHARED, "--", *clashes)
            self._run("commit", "--quiet", "--no-edit", variables=_as(author))

    def push(self) -> None:
        self._on_branch()
        if not self._run("for-each-ref", "--contains", "HEAD", SHARED):
            self._run("push", "--quiet", "--set-upstream", "origin", BRANCH)

    def push_tags(self, pattern: str) -> None:
        """With force, since a run that died before it registered may have left its tag."""
        if self._run("tag", "--list", pattern):
            self._run("push", "--quiet", "origin", f"+refs/tags/{pattern}:refs/tags/{pattern}")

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

    def lines_ever_added(self, path: str, *, shared: bool) -> list[str]:
        """On this branch and, if `shared`, on the team's."""
        options = "--format=", "--patch", "--no-color", "--no-ext-diff", "--full-history", "--ignore-missing"
        log = self._run("log", *options, "HEAD", *[SHARED] * shared, "--", path, check=False)
        return [line[1:] for line in log.splitlines() if line.startswith("+") and not line.startswith("+++")]
