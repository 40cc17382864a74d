"""The stages of `dvc.yaml`, read without loading DVC."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import PurePosixPath

from tasks.core.documents import read_yaml
from tasks.core.workspace import GRAPH, SHIPPED

PREPARE = "prepare"
SCORE = "score"
"""The stage that follows each recipe, and gives DVC its validation metrics and curves."""


@dataclass(frozen=True)
class Node:
    name: str
    inputs: dict[str, str]
    """Paths in the workspace, by the name that the stage's function knows them by."""
    outputs: dict[str, str]
    after: frozenset[str]


@cache
def _templates() -> dict[str, dict[str, list[str]]]:
    stages = read_yaml(SHIPPED / GRAPH)["stages"]
    return {name: stage["do"] for name, stage in stages.items() if "do" in stage and name != SCORE}


def stage_names() -> list[str]:
    return list(_templates())


def node(model_name: str, name: str) -> Node:
    """Return a stage of `dvc.yaml` with a model's paths filled in."""

    def named(paths: Iterable[str]) -> dict[str, str]:
        return {PurePosixPath(path).stem: path.replace("${item}", model_name) for path in paths}

    deps = _templates()[name].get("deps", [])
    after = frozenset(other for other, stage in _templates().items() if set(stage["outs"]) & set(deps))
    return Node(name, named(deps), named(_templates()[name]["outs"]), after)


def leading_to(model_name: str, final: str) -> list[Node]:
    """A stage and all that it needs, in an order that they can run in."""
    needed = set()
    waiting = [final]
    while waiting:
        name = waiting.pop()
        needed.add(name)
        waiting += node(model_name, name).after
    graph = {name: sorted(node(model_name, name).after) for name in stage_names() if name in needed}
    return [node(model_name, name) for name in TopologicalSorter(graph).static_order()]
