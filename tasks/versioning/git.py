"""The workspace's git repository, and who is acting."""

import getpass
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tasks.core.errors import ServiceError, UsageError

# A git hook that calls Linewarden would otherwise point it at the hook's own repository.
ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
BRANCH = "main"
SHARED = f"refs/remotes/origin/{BRANCH}"
PINNED = "refs/linewarden"
"""Commits that the ledger names have a reference here, so that a reset or git's garbage collection loses none."""
OVERRIDES = (
    "commit.gpgsign=false",
    f"core.hooksPath={os.devnull}",
    "diff.ignoreSubmodules=all",
    "log.showSignature=false",
)
HARMLESS_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|sharedrepository|ignorecase|symlinks|autocrlf)"
    r"|(user|branch|receive)\..+|remote\..+\.(url|fetch)|gpg\.format|(commit|tag)\.gpgsign"
)
"""The settings of a repository that start no program."""


@dataclass(frozen=True)
class Commit:
    id: str
    author: str


def _as(author: str) -> dict[str, str]:
    return {f"GIT_{role}_{part}": author for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


@dataclass(frozen=True)
class Git:
    """The git repository in a folder. It runs no hooks, and a command that fails raises ServiceError."""

    root: Path

    def _call(self, arguments: Sequence[str], variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
        environment = {name: value for name, value in os.environ.items() if name not in ELSEWHERE} | variables
        command = ["git", "-C", str(self.root), *arguments]
        try:
            return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", env=environment)
        except FileNotFoundError as error:
            raise ServiceError("Linewarden needs `git`, which is not on the PATH. Install it.") from error

    def _trust(self) -> list[str]:
        """Git refuses another person's repository, whose settings could start programs. One with none such is safe."""
        config = self.root / ".git" / "config"
        if not config.is_file() or {self.root.stat().st_uid, config.parent.stat().st_uid} == {os.geteuid()}:
            return []
        listed = self._call(["config", "--file", str(config), "--name-only", "--list"], {})
        if listed.returncode or not all(map(HARMLESS_SETTING.fullmatch, listed.stdout.splitlines())):
            return []
        return [f"safe.directory={self.root.resolve()}"]

    def _run(self, *arguments: str, variables: dict[str, str] | None = None) -> str:
        settings = [word for setting in (*OVERRIDES, *self._trust()) for word in ("-c", setting)]
        done = self._call([*settings, *arguments], variables or {})
        if done.returncode:
            raise ServiceError(f"git {arguments[0]} failed in {self.root}: {done.stderr.strip()}")
        return done.stdout

    def init(self) -> None:
        self._run("init", "--quiet", f"--initial-branch={BRANCH}")

    def setting(self, key: str) -> str:
        """The value, or nothing. Another person's repository does not say who you are, so it is not trusted here."""
        return self._call(["config", key], {}).stdout.strip()

    def identity(self) -> str:
        who = os.environ.get("GIT_AUTHOR_EMAIL", "").strip() or self.setting("user.email") or getpass.getuser()
        return who.casefold()

    def differs(self, paths: Sequence[str]) -> bool:
        """Whether any of these files is not as it was last committed."""
        status = self._run("status", "--porcelain", "--ignored", "--untracked-files=all", "--", *paths)
        # Asked about `data.dvc`, git also lists the nested repository `data/`.
        return any(not line.endswith("/") for line in status.splitlines())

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
        self.commit(
            [path for path in incoming if path.partition("/")[0] in generated],
            "Keep what a stopped command left",
            author,
        )
        try:
            self._run("merge", "--quiet", "--no-edit", "--ff", SHARED, variables=_as(author))
        except ServiceError:
            clashes = self._run("diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]
            if not clashes:
                raise
            own = [path for path in clashes if path.partition("/")[0] not in generated]
            if own:
                self._run("merge", "--abort")
                raise UsageError(f"You and a teammate both changed {own[0]}. Merge with `git pull` first.") from None
            self._run("rm", "--quiet", "--force", "--", *clashes)
            kept = self._run("ls-tree", "--name-only", "-z", SHARED, "--", *clashes).split("\0")[:-1]
            if kept:
                self._run("checkout", SHARED, "--", *kept)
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
        self._run("update-ref", f"refs/tags/{name}", commit)

    def pin_head(self) -> str:
        """Keep the checked-out commit whatever becomes of its branch, and return it."""
        commit = self.head()
        self._run("update-ref", f"{PINNED}/{commit}", commit)
        return commit

    def has(self, commit: str) -> bool:
        """Whether the repository holds this commit."""
        return bool(self._run("rev-list", "--ignore-missing", "--max-count=1", commit, "--"))

    def is_on_a_branch(self, commit: str) -> bool:
        """Whether the commit is in the history of the checked-out commit, or of any local or remote branch."""
        return not self._run("rev-list", "--max-count=1", commit, "--not", "HEAD", "--branches", "--remotes", "--")

    def bundle(self, file: Path) -> None:
        """Write the whole history into one file."""
        try:
            self._run("bundle", "create", "--quiet", str(file), "--all")
        except ServiceError as error:
            raise ServiceError(f"{file} could not be written. {error}") from error

    def clone(self, bundle: Path) -> None:
        """Take all branches, tags and pinned commits of a bundle into this folder, and check out what it had."""
        # `git clone` needs an empty folder, which a new disk with its lost+found is not.
        self.init()
        self._run("fetch", "--quiet", "--update-head-ok", str(bundle), "HEAD", "+refs/*:refs/*", "^refs/remotes/*")
        head = self._run("rev-parse", "FETCH_HEAD").strip()
        branches = self._run("for-each-ref", "--format=%(refname:lstrip=2)", "--points-at", head, "refs/heads").split()
        self._run("checkout", "--quiet", "--force", BRANCH if BRANCH in branches else [*branches, head][0], "--")

    def head(self) -> str:
        return self._run("rev-parse", "HEAD").strip()

    def changes(self, path: str, since: str | None = None) -> list[Commit]:
        """The commits that changed a file, newest first. If `since` is lost, all of them."""
        span = f"{since}..HEAD" if since and self.has(since) else "HEAD"
        log = self._run("log", "--format=%H %ae", span, "--", path)
        return [Commit(line[: line.index(" ")], line.partition(" ")[2].casefold()) for line in log.splitlines()]

    def show(self, commit: str, path: str) -> str:
        """The file as it was, or nothing if it or the commit was not there. Any other failure is an error."""
        if not self.has(commit) or not self._run("ls-tree", commit, "--", path):
            return ""
        return self._run("cat-file", "blob", f"{commit}:./{path}")

    def lines_ever_added(self, path: str) -> dict[str, str]:
        """Each line that any commit on any reference added to a file, with the oldest such commit."""
        options = "--format=commit %H", "--patch", "--text", "--no-color", "--no-ext-diff", "--no-textconv"
        lines = {}
        commit = ""
        for line in self._run("log", *options, "--full-history", "--all", "--", path).splitlines():
            if line.startswith("commit "):
                commit = line.removeprefix("commit ")
            elif line.startswith("+") and not line.startswith("+++"):
                lines[line[1:]] = commit
        return lines
