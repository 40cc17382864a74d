"""Keeps `git clean` and `git stash --all` away from the folders that git ignores but that nothing can make again."""

from contextlib import suppress
from pathlib import Path

PROTECTED = (".linewarden", ".dvc/cache", "data", "inbox")


def protect(root: Path) -> None:
    """Put an empty repository into each such folder that exists, since git leaves a nested repository alone.

    A workspace that cannot be written to stays as it is.
    """
    for marker in (root / folder / ".git" for folder in PROTECTED if (root / folder).is_dir()):
        with suppress(OSError):
            for part in ("objects", "refs"):
                (marker / part).mkdir(parents=True, exist_ok=True)
            if not (marker / "HEAD").exists() or not (marker / "HEAD").stat().st_size:
                (marker / "HEAD").write_text("ref: refs/heads/keep-from-git-clean\n")
