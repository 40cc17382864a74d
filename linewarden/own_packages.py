"""Keeps a project's own `flows`, `tasks` or `models` from standing in for ours in the command and its children."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("flows", "tasks", "models")


def _is_shadowed(name: str) -> bool:
    spec = PathFinder.find_spec(name)
    return bool(spec and spec.origin and Path(spec.origin).parent.resolve() != (ROOT / name).resolve())


def put_first() -> None:
    """Put our folder first on the import path, if it must be. The project's other modules, such as a plug-in, stay."""
    if any(map(_is_shadowed, PACKAGES)):
        sys.path.insert(0, str(ROOT))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
