"""What people touch: the command line, the pages, and `Workspace` for Python.

Importing this loads none of our other packages, so it works beside a project's own `flows`, `tasks` and `models`.
"""

from linewarden.calls import CommandError, Result
from linewarden.workspace import Workspace

__all__ = ["CommandError", "Result", "Workspace"]
