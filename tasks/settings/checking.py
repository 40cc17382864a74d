"""Turns a YAML mapping into typed settings, or into an error that names the file, the key and the nearest right one."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from tasks.core.documents import DocumentError, read_yaml
from tasks.core.errors import UsageError, unknown

FORMAT = 1
AUTO = "auto"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def load(path: Path) -> dict[str, Any]:
    try:
        content = dict(section(read_yaml(path), path.name))
    except DocumentError as error:
        raise UsageError(f"{path.name}: {error}") from error
    stamp = content.pop("format", FORMAT)
    if stamp not in (FORMAT, str(FORMAT)):
        raise UsageError(f"{path.name}: format {stamp!r} is not one that this Linewarden reads ({FORMAT}).")
    return content


def section(value: object, where: str, known: Iterable[str] | None = None) -> Mapping[str, Any]:
    """The value as a mapping with only known keys. A section whose lines are all commented out is empty."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise UsageError(f"{where}: expected lines of `key: value`, with a space after the colon, but found {value!r}.")
    for key in value:
        if known is not None and key not in known:
            raise UsageError(f"{where}: {unknown('key', key, known)}")
    return value


def typed[Checked](kind: type[Checked], values: Mapping[str, Any], where: str) -> Checked:
    try:
        checked = TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part).rstrip("_") for part in fault["loc"])
        found = f", but is {fault['input']!r}" if key and fault["type"] != "missing" else ""
        message = fault["msg"].replace("Input should", "it should").removeprefix("Value error, ")
        message = message.replace("a valid tuple", "a list, as in [a, b]")
        raise UsageError(f"{where}: {f'{key}: ' if key else ''}{message}{found}.") from error
    for key, value in values.items():
        if isinstance(value, bool) and not isinstance(getattr(checked, key), bool):
            raise UsageError(f"{where}: {key.rstrip('_')}: it should be a number, but is {value!r}.")
    return checked
