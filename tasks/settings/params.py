"""`params.yaml`, with one run's flags over it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tasks.core.documents import DocumentError, parse_yaml
from tasks.core.errors import UsageError, unknown
from tasks.core.workspace import PARAMS
from tasks.domain.recipes import PRESETS, Knob
from tasks.settings.checking import AUTO, Section, load, section, typed
from tasks.settings.graph import leading_to
from tasks.settings.models import Model, model_named, model_names
from tasks.settings.spaces import parse_space

Flags = Mapping[str, Any]
"""Values by dotted key, such as `tower.encoder.lambda`."""


class Intake(Section):
    """The settings under `intake`."""

    most_quarantined: Annotated[float, Field(ge=0, le=1)] = 0.2
    labels: Annotated[dict[str, str], Field(default_factory=dict)]

    model_config = Section.model_config | {"coerce_numbers_to_str": True}


class Inspect(Section):
    faults: tuple[str, ...] | None = None
    """The detector's classes that are faults. Without it, all but the names of sound parts."""


class General(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    preset: str = "cpu"
    recipes: Annotated[tuple[str, ...], Field(min_length=1)] = ("paper", "modern")
    trials: Annotated[int, Field(ge=0)] | None = None
    trial_share: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of the final run's steps that a trial takes."""


@dataclass(frozen=True)
class Params:
    """All settings in force."""

    general: General
    intake: Intake
    inspect: Inspect
    by_hand: Mapping[str, Mapping[str, Mapping[str, Any]]]
    """The values that a person set, by family and stage."""
    spaces: Mapping[str, Sequence[Knob]]
    """The search spaces that a person set, by family."""

    def tunable(self, model: Model, recipe: str) -> list[Knob]:
        """Return a recipe's hyperparameters. A person's search spaces replace or join the family's."""
        stages = {node.name for node in leading_to(model.name, model.family.recipes[recipe].final)}
        theirs = [knob for knob in self.spaces.get(model.name, ()) if knob.stage in stages]
        return list({knob.name: knob for knob in (*model.family.recipes[recipe].knobs, *theirs)}.values())

    def knobs(self, model: Model, recipe: str) -> list[Knob]:
        """Return those of them that no person has set to one value."""
        by_hand = self.by_hand.get(model.name, {})
        return [knob for knob in self.tunable(model, recipe) if knob.key not in by_hand.get(knob.stage, {})]

    def trials(self, model: Model, recipe: str) -> int:
        """Return how many trials a recipe's study should have. With nothing to search that is none."""
        usual = model.family.recipes[recipe].trials.get(self.general.preset, 0)
        wanted = usual if self.general.trials is None else self.general.trials
        return wanted if self.knobs(model, recipe) else 0

    def recipes(self, model: Model) -> list[str]:
        recipes = [recipe for recipe in model.family.recipes if recipe in self.general.recipes]
        if not recipes:
            raise UsageError(f"{model.name}: {unknown('recipe', self.general.recipes[0], model.family.recipes)}")
        return recipes

    def values(self, model: Model, stage: str, tuned: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """All of a stage's settings: the preset, then tuning's winners, then what a person set."""
        preset = model.family.stages[stage].presets.get(self.general.preset, {})
        if self.inspect.faults is not None and hasattr(model.family.stages[stage].config, "faults"):
            preset = {**preset, "faults": list(self.inspect.faults)}
        values = {**preset, **(tuned or {}), **self.by_hand.get(model.name, {}).get(stage, {})}
        return {key.rstrip("_"): value for key, value in asdict(stage_config(model, stage, values)).items()}


def stage_config(model: Model, stage: str, values: Mapping[str, Any], source: str = PARAMS) -> Any:
    """Return a stage's config dataclass with these values, or raise a UsageError that names `source`.

    A key that is a Python keyword, such as lambda, has a trailing underscore there.
    """
    kind = model.family.stages[stage].config
    where = f"{source}: {model.name}.{stage}"
    names = {field.name.rstrip("_"): field.name for field in fields(kind)}
    config: Any = typed(kind, {names[key]: value for key, value in section(values, where, names).items()}, where)
    for key, name in names.items():
        value = getattr(config, name)
        if (type(value) is int and value < 1) or (type(value) is float and not 0 <= value < math.inf):
            least = 1 if type(value) is int else 0
            raise UsageError(f"{where}: {key}: it should be a number of at least {least}, but is {value}.")
    return config


def _explicit(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None and value != AUTO}


def _stage_settings(model: Model, stage: str, content: object, source: str) -> tuple[dict[str, Any], list[Knob]]:
    """Return the values that a person set for a stage, and the search spaces."""
    where = f"{source}: {model.name}.{stage}"
    names = {field.name.rstrip("_"): field.name for field in fields(model.family.stages[stage].config)}
    explicit = _explicit(section(content, where, names))
    usual = stage_config(model, stage, {}, source)
    searched = [
        key
        for key, value in explicit.items()
        if isinstance(value, Mapping) and not isinstance(getattr(usual, names[key]), Mapping)
    ]
    fixed = {key: value for key, value in explicit.items() if key not in searched}
    stage_config(model, stage, fixed, source)

    def checked(key: str, value: float) -> Any:
        return getattr(stage_config(model, stage, {**fixed, key: value}, source), names[key])

    return fixed, [parse_space(stage, key, explicit[key], partial(checked, key), f"{where}.{key}") for key in searched]


def _parse(content: Mapping[str, Any], source: str) -> Params:
    misplaced = {"self_approval", "approvals"} & set(content)
    if misplaced:
        raise UsageError(f"{source}: {misplaced.pop()} belongs in gates.yaml.")
    section(content, source, [*General.model_fields, "intake", "inspect", *model_names()])
    general = _explicit({key: content.get(key) for key in General.model_fields})
    if isinstance(general.get("recipes"), str):
        general["recipes"] = [name.strip() for name in general["recipes"].split(",")]
    intake = _explicit(section(content.get("intake"), f"{source}: intake", Intake.model_fields))
    where = f"{source}: inspect"
    inspect = typed(Inspect, _explicit(section(content.get("inspect"), where, Inspect.model_fields)), where)
    by_hand: dict[str, dict[str, dict[str, Any]]] = {}
    spaces: dict[str, list[Knob]] = {}
    for model in (model_named(name) for name in model_names() if name in content):
        for stage, values in section(content[model.name], f"{source}: {model.name}", model.family.stages).items():
            fixed, searched = _stage_settings(model, stage, values, source)
            by_hand.setdefault(model.name, {})[stage] = fixed
            spaces.setdefault(model.name, []).extend(searched)
    checked = typed(General, general, source)
    params = Params(checked, typed(Intake, intake, f"{source}: intake"), inspect, by_hand, spaces)
    if params.general.preset not in PRESETS:
        raise UsageError(f"{source}: {unknown('preset', params.general.preset, PRESETS)}")
    recipes = dict.fromkeys(recipe for name in model_names() for recipe in model_named(name).family.recipes)
    for recipe in params.general.recipes:
        if recipe not in recipes:
            raise UsageError(f"{source}: {unknown('recipe', recipe, recipes)}")
    return params


def _with(content: object, keys: Sequence[str], value: object) -> Any:
    if not keys:
        return value
    mapping = content if isinstance(content, Mapping) else {}
    return {**mapping, keys[0]: _with(mapping.get(keys[0]), keys[1:], value)}


def load_params(root: Path | None, flags: Flags | None = None) -> Params:
    """Return a workspace's settings with the flags over them, or with no `root` the defaults.

    A wrong key or value raises UsageError.
    """
    content = load(root / PARAMS) if root else {}
    params = _parse(content, PARAMS)
    for key, value in (flags or {}).items():
        content = _with(content, key.split("."), value)
    return _parse(content, "the command's options") if flags else params


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Return `KEY=VALUE` words as flags. Any other word raises UsageError."""
    flags = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not value.strip():
            raise UsageError(f"--set {assignment}: expected KEY=VALUE, such as tower.encoder.lambda=0.05.")
        try:
            flags[key.strip()] = parse_yaml(value)
        except DocumentError as error:
            raise UsageError(f"--set {assignment}: {error}") from error
    return flags


def run_flags(settings: Flags, recipe: str | None, preset: str | None, trials: int | None) -> dict[str, Any]:
    """Return one run's flags: these settings, and over them the options that were given."""
    named = {"recipes": recipe, "preset": preset, "trials": trials}
    return {**settings, **{key: value for key, value in named.items() if value is not None}}
