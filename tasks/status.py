"""Where each family stands."""

from pydantic import BaseModel

from tasks.families import family_names
from tasks.promotion.history import FamilyHistory, History


class LastRun(BaseModel):
    version: int
    recipe: str
    state: str
    time: str


class FamilyStatus(BaseModel):
    champion: int | None
    challenger: int | None
    self_approved: bool
    last_run: LastRun | None
    photos: dict[str, int]
    not_trained_on: list[str]
    """The changes to the training or validation data since the latest version."""


def _status(history: FamilyHistory) -> FamilyStatus:
    latest = history.versions.get(len(history.versions))
    learnt = history.data_at(latest.model.data_entry).splits if latest else {}
    now = history.data[-1].record.splits if history.data else {}
    behind = any(learnt.get(split) != now.get(split) for split in ("train", "val"))
    since = [entry for entry in history.data if not latest or entry.number > latest.model.data_entry]
    return FamilyStatus(
        champion=history.champion,
        challenger=history.challenger,
        self_approved=bool(history.champion and history.version(None).self_approved),
        last_run=LastRun(
            version=latest.model.version, recipe=latest.model.recipe, state=latest.state, time=latest.registration.time
        )
        if latest
        else None,
        photos=history.data[-1].record.counts if history.data else {},
        not_trained_on=[entry.record.summary for entry in since] if behind else [],
    )


def status(history: History) -> dict[str, FamilyStatus]:
    return {name: _status(history[name]) for name in family_names()}
