"""A model is a name and a family. Its data, settings, policy, versions and champion all go by the name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tasks.core.errors import UsageError, unknown
from tasks.families import family_named, family_names

if TYPE_CHECKING:
    from tasks.family import Family


@dataclass(frozen=True)
class Model:
    """What is retrained, gated and promoted. Stored records and JSON output call its name `family`."""

    name: str
    family: Family


def _families_by_model() -> dict[str, str]:
    """Each family gives one model of its own name."""
    return {name: name for name in family_names()}


def model_names() -> list[str]:
    """Return the names of all models, without loading their families."""
    return list(_families_by_model())


def model_named(name: str) -> Model:
    """Return the model of this name, or raise UsageError with the nearest right one."""
    families = _families_by_model()
    if name not in families:
        raise UsageError(unknown("family", name, families))
    return Model(name, family_named(families[name]))
