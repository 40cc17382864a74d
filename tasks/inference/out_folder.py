"""The folder that `--out` names: what lies where in it, and how files enter it whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tasks.core.errors import ServiceError
from tasks.core.store import NO_ROOM, aside

CLEANED = "cleaned"
PROGRESS = ".progress"


def remove_cleaned(out: Path, name: str) -> None:
    """Remove a photo's cleaned copy, if it has one. A name that leads out of `cleaned/` is ignored."""
    file = out / CLEANED / name
    if file.resolve().is_relative_to((out / CLEANED).resolve()):
        file.unlink(missing_ok=True)


@contextmanager
def staged(out: Path, last: str) -> Iterator[Path]:
    """Yield a hidden folder in `out` to write to. If the block succeeds, its files move into `out`, `last` last.

    If it fails, `out` is left as it was. Files move one by one, so `out` may be a mount point or the working folder.
    """
    existed = out.exists()
    unfinished = aside(out / last)
    try:
        unfinished.mkdir()
        yield unfinished
        names = [file.relative_to(unfinished) for file in unfinished.rglob("*") if file.is_file()]
        for name in sorted(names, key=lambda name: name == Path(last)):
            with (unfinished / name).open("r+b") as file:
                os.fsync(file.fileno())
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (unfinished / name).replace(out / name)
    except OSError as error:
        elsewhere = error.filename and not Path(error.filename).absolute().is_relative_to(out.absolute())
        if error.errno not in NO_ROOM or elsewhere:
            raise
        raise ServiceError(f"{out}: {error.strerror}. Make room there, and run the command again.") from error
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        if not existed and not any(out.iterdir()):
            out.rmdir()
