"""Who changed a model's settings or gate policy, from the workspace's git history."""

from collections.abc import Mapping

from tasks.core.documents import DocumentError, parse_yaml, read_yaml
from tasks.core.workspace import SHIPPED, Workspace
from tasks.settings.models import model_names
from tasks.versioning.git import Git


def _bearing_on(model_name: str, content: object) -> object:
    if not isinstance(content, Mapping):
        return content
    unrelated = {*model_names(), "self_approval"} - {model_name}
    return {key: value for key, value in content.items() if key not in unrelated}


def changers(workspace: Workspace, name: str, model_name: str, since: str | None) -> set[str]:
    """Return who changed the file `name` since a commit, in a way that bears on this model.

    The shipped defaults have no author. Nor has a change to comments, or to another model's section.
    """

    def at(commit: str) -> object:
        text = Git(workspace.root).show(commit, name)
        try:
            return _bearing_on(model_name, parse_yaml(text) if text else read_yaml(SHIPPED / name))
        except DocumentError:
            return text

    return {
        commit.author for commit in Git(workspace.root).changes(name, since) if at(commit.id) != at(f"{commit.id}^")
    }
