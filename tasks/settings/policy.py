"""The gate policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tasks.core.errors import UsageError
from tasks.core.names import fold
from tasks.core.workspace import GATES, SHIPPED
from tasks.domain.scores import DECLINED
from tasks.settings.checking import Section, load, section, typed
from tasks.settings.models import Model, model_named, model_names


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Bound = Annotated[float, BeforeValidator(_no_truth_value)]
CLASS_GROUPS = 3
"""Of each class, where the policy does not say, and asks for at least as many groups in all."""


class Approval(Section):
    """The settings of `gates.yaml` on who may approve, and how many must."""

    self_approval: bool = False
    approvals: Annotated[int, Field(ge=1)] = 1


class ModelPolicy(Section):
    """One model's section of `gates.yaml`."""

    floors: dict[str, Bound]
    ceilings: Annotated[dict[str, Bound], Field(default_factory=dict)]
    margin: Annotated[float, Field(ge=0)]
    margins: dict[str, Annotated[Bound, Field(ge=0)]] | None = None
    least_samples: Annotated[int, Field(ge=1)]
    least_groups: Annotated[int, Field(ge=1)]
    least_class_groups: Annotated[int, Field(ge=1)] | None = None
    latency_ms: Annotated[float, Field(gt=0)]
    slices: Annotated[dict[str, dict[str, Bound]], Field(default_factory=dict)]

    @property
    def groups_of_each_class(self) -> int:
        return self.least_class_groups or min(self.least_groups, CLASS_GROUPS)


@dataclass(frozen=True)
class Policy:
    """The whole of `gates.yaml`."""

    approval: Approval
    models: Mapping[str, ModelPolicy]

    def of(self, model_name: str) -> ModelPolicy:
        if model_name not in self.models:
            raise UsageError(f"{GATES} has no section for {model_name}, so nothing could pass. Add one.")
        return self.models[model_name]

    def bound(self, model_name: str) -> dict[str, Any]:
        """What a gate report records, and is voided by a change to."""
        return self.of(model_name).model_dump(mode="json", exclude_none=True) | {"approvals": self.approval.approvals}


def _model_policy(model: Model, content: object) -> ModelPolicy:
    where = f"{GATES}: {model.name}"
    values: dict[str, Any] = dict(section(content, where, ModelPolicy.model_fields))
    for key in ("floors", "ceilings"):
        values[key] = section(values.get(key), f"{where}.{key}", model.family.all_metric_names)
    if "margins" in values:
        values["margins"] = section(values["margins"], f"{where}.margins", model.family.decision_margins)
    values["slices"] = {
        "=".join(map(fold, str(name).split("=", 1))): section(
            floors, f"{where}.slices.{name}", model.family.all_metric_names
        )
        for name, floors in section(values.get("slices"), f"{where}.slices").items()
    }
    policy = typed(ModelPolicy, values, where)
    if model.family.primary not in policy.floors:
        raise UsageError(f"{where}.floors: there must be a floor for {model.family.primary}.")
    bare = [name for name, floors in policy.slices.items() if "=" not in name or not floors]
    if bare:
        raise UsageError(f"{where}.slices: {bare[0]!r} should read `COLUMN=VALUE: {{METRIC: FLOOR}}`.")
    # A percentage where a share is meant would open these gates wide.
    margins = {model.family.primary: policy.margin} | (policy.margins or {})
    for metric, most in (*policy.ceilings.items(), *margins.items()):
        if most > 1 and metric not in (*model.family.in_decibels, *model.family.per_photo):
            raise UsageError(
                f"{where}: {metric} lies between 0 and 1, so a ceiling or margin of {most:g} stops nothing."
            )
    return policy


def load_policy(root: Path) -> Policy:
    """Return a workspace's gate policy. A wrong key or value, or a bound that stops nothing, raises UsageError."""
    content = section(load(root / GATES), GATES, [*Approval.model_fields, *model_names()])
    approval = typed(Approval, {key: content[key] for key in Approval.model_fields if key in content}, GATES)
    names = [name for name in model_names() if name in content]
    return Policy(approval, {name: _model_policy(model_named(name), content[name]) for name in names})


def missing_bounds(model: Model, bounded: Mapping[str, Any]) -> str | None:
    """Return advice if a policy, as `Policy.bound` gives it, lacks bounds on decisions that a new workspace has."""
    content = load(SHIPPED / GATES).get(model.family.name)
    if not content:
        return None
    shipped = _model_policy(model, content)
    of_decisions = {*model.family.decision_margins, model.family.needless_change, DECLINED}
    lacking = {
        kind: [f"{name}: {bound:g}" for name, bound in bounds.items() if name in of_decisions - set(bounded[kind])]
        for kind, bounds in (("floors", shipped.floors), ("ceilings", shipped.ceilings))
    }
    additions = [f"`{', '.join(bounds)}` to its {kind}" for kind, bounds in lacking.items() if bounds]
    if not additions:
        return None
    return (
        f"{GATES} does not bound all that {model.name} would report on a flight, so a pass says less than it could. "
        f"Add {' and '.join(additions)}."
    )
