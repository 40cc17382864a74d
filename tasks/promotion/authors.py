"""Who changed a family's settings or gate policy, from the workspace's git history."""

from collections.abc import Mapping

from tasks.documents import DocumentError, parse_yaml, read_yaml
from tasks.families import family_names
from tasks.workspace import SHIPPED, Workspace


def _bearing_on(family: str, content: object) -> object:
    if not isinstance(content, Mapping):
        return content
    unrelated = {*family_names(), "self_approval"} - {family}
    return {key: value for key, value in content.items() if key not in unrelated}


def changers(workspace: Workspace, name: str, family: str, since: str | None) -> set[str]:
    """The shipped defaults have no author. Nor does a change to comments, or to another family's section."""

    def at(commit: str) -> object:
        text = workspace.git.show(commit, name)
        try:
            return _bearing_on(family, parse_yaml(text) if text else read_yaml(SHIPPED / name))
        except DocumentError:
            return text

    return {commit.author for commit in workspace.git.changes(name, since) if at(commit.id) != at(f"{commit.id}^")}
