"""Who changed a model's settings, gate policy or expectations, from the workspace's git history."""

import json
from collections.abc import Callable, Mapping
from functools import partial

from tasks.core.documents import parse_yaml, read_yaml
from tasks.core.workspace import SHIPPED, Workspace
from tasks.settings.models import Model, model_names
from tasks.settings.suites import Suite, rules_of, shipped_suites
from tasks.versioning.git import Git


def _bearing_on(model_name: str, content: object) -> object:
    if not isinstance(content, Mapping):
        return content
    unrelated = {*model_names(), "self_approval"} - {model_name}
    return {key: value for key, value in content.items() if key not in unrelated}


def _changers(workspace: Workspace, name: str, since: str | None, meaning: Callable[[str], object]) -> set[str]:
    """`meaning` gives what counts of the file's text, which is empty where git has no such file."""
    git = Git(workspace.root)

    def at(commit: str) -> object:
        text = git.show(commit, name)
        try:
            return meaning(text)
        except ValueError:
            return text

    return {commit.author for commit in git.changes(name, since) if at(commit.id) != at(f"{commit.id}^")}


def changers(workspace: Workspace, name: str, model_name: str, since: str | None) -> set[str]:
    """Return who changed the file `name` since a commit, in a way that bears on this model.

    The shipped defaults have no author. Nor has a change to comments, or to another model's section.
    """

    def meaning(text: str) -> object:
        return _bearing_on(model_name, parse_yaml(text) if text else read_yaml(SHIPPED / name))

    return _changers(workspace, name, since, meaning)


def suite_changers(workspace: Workspace, model: Model, since: str | None) -> set[str]:
    """Return who changed what a model's suites of expectations demand, since a commit."""

    def meaning(shipped: Suite, text: str) -> object:
        return rules_of(json.loads(text) if text else shipped.content)

    found = (_changers(workspace, suite.path, since, partial(meaning, suite)) for suite in shipped_suites(model))
    return set[str]().union(*found)
