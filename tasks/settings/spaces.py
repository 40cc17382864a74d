"""Search spaces in `params.yaml`. A mapping in the place of a number asks for that key to be tuned."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import StrictFloat, StrictInt

from tasks.core.errors import UsageError
from tasks.domain.recipes import Knob
from tasks.settings.checking import Section, section, typed
from tasks.settings.graph import PREPARE

Number = StrictInt | StrictFloat


class Space(Section):
    """`{low: 0.001, high: 0.1}` or `{choices: [8, 16]}`."""

    low: Number | None = None
    high: Number | None = None
    log: bool | None = None
    """Without it, a span that starts above zero is searched on a log scale."""
    choices: tuple[Number, ...] = ()


def parse_space(stage: str, key: str, content: Mapping[str, Any], checked: Callable[[float], Any], where: str) -> Knob:
    """Return a space as a knob, or raise a UsageError that starts with `where`.

    `checked` gives the setting that a value makes, and raises if the stage would refuse that value.
    """
    space = typed(Space, section(content, where, Space.model_fields), where)
    ends = [end for end in (space.low, space.high) if end is not None]
    if len(ends) != (0 if space.choices else 2):
        raise UsageError(f"{where}: a search space has either `low` and `high`, or `choices`.")
    values = [checked(value) for value in space.choices or ends]
    if stage == PREPARE or any(type(value) not in (int, float) for value in values):
        raise UsageError(f"{where}: only the numbers of a training stage can be tuned.")
    if space.choices:
        return Knob(stage, key, choices=tuple(sorted(set(values))))
    low, high = values
    if low >= high or (space.log and low == 0):
        raise UsageError(f"{where}: `low` should be below `high`, and above 0 on a log scale.")
    return Knob(stage, key, (low, high), log=low > 0 if space.log is None else space.log, integer=type(low) is int)
