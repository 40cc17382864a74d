"""The known families. Another package adds one with an entry point in the group `linewarden.families`."""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from tasks.core.errors import UsageError, unknown

if TYPE_CHECKING:
    from tasks.family import Family

__all__ = ["BUILT_IN", "family_named", "family_names", "raindrop"]

BUILT_IN = {name: f"tasks.families.{name}.family:{name.title()}" for name in ("tower", "raindrop", "insulator")}


@cache
def _known() -> dict[str, str]:
    return BUILT_IN | {point.name: point.value for point in entry_points(group="linewarden.families")}


def family_names() -> list[str]:
    """Return the built-in families and those that installed packages add, without importing any."""
    return list(_known())


@cache
def family_named(name: str) -> Family:
    """Return the family of this name, or raise UsageError with the nearest right one."""
    if name not in _known():
        raise UsageError(unknown("family", name, _known()))
    return resolve_name(_known()[name])()
