"""Makes a new workspace from the shipped files."""

import shutil
from pathlib import Path

from tasks.core.errors import UsageError
from tasks.core.workspace import GATES, GRAPH, PARAMS, RUN, SHIPPED, TUNED, Workspace
from tasks.datasets.expectations.project import add_missing_files
from tasks.operations.opening import workspace_at
from tasks.settings.plan import refresh_generated
from tasks.versioning.git import Git

COPIED = (PARAMS, GATES, GRAPH, ".dvcignore", ".dvc/config", ".dvc/.gitignore")
IGNORED = "\n/.linewarden/\n/data\n/stages/\n/inbox/\n/dvc_plots/\n"


def create_workspace(root: Path, actor: str | None = None) -> Workspace:
    """Make a workspace in a folder, and commit its files.

    The folder may hold the user's own files, but one with a name that a workspace needs raises UsageError.
    """
    root = root.resolve()
    if root.is_file():
        raise UsageError(f"{root} is a file. A workspace needs a folder.")
    for name in (*COPIED, RUN, TUNED, "data", "stages", ".linewarden"):
        if (root / name).exists():
            raise UsageError(f"{root} already has {name}. Choose a new folder.")
    (root / ".dvc").mkdir(parents=True, exist_ok=True)
    for name in COPIED:
        shutil.copyfile(SHIPPED / name, root / name)
    with (root / ".gitignore").open("a") as ignore:
        ignore.write(IGNORED)
    Git(root).init()
    workspace = workspace_at(root, actor or Git(root).identity())
    refresh_generated(workspace)
    workspace.commit([*COPIED, RUN, TUNED, ".gitignore", *add_missing_files(root)], "Start a Linewarden workspace")
    return workspace
