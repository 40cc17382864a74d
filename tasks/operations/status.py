"""Each model's champion, challenger, latest version and data."""

from pydantic import BaseModel

from tasks.ledger.history import History, ModelHistory
from tasks.settings.models import model_names


class LastRun(BaseModel):
    """A model's latest version."""

    version: int
    recipe: str
    state: str
    time: str


class ModelStatus(BaseModel):
    """One model's row of `status`."""

    champion: int | None
    challenger: int | None
    self_approved: bool
    last_run: LastRun | None
    photos: dict[str, int]
    not_trained_on: list[str]
    """The changes to the training or validation data since the latest version."""


def _status(history: ModelHistory) -> ModelStatus:
    latest = history.versions.get(len(history.versions))
    trained_on = history.data_at(latest.record.data_entry).splits if latest else {}
    now = history.data[-1].record.splits if history.data else {}
    behind = any(trained_on.get(split) != now.get(split) for split in ("train", "val"))
    since = [entry for entry in history.data if not latest or entry.number > latest.record.data_entry]
    return ModelStatus(
        champion=history.champion,
        challenger=history.challenger,
        self_approved=bool(history.champion and history.version(None).self_approved),
        last_run=LastRun(
            version=latest.record.version,
            recipe=latest.record.recipe,
            state=latest.state,
            time=latest.registration.time,
        )
        if latest
        else None,
        photos=history.data[-1].record.counts if history.data else {},
        not_trained_on=[entry.record.summary for entry in since] if behind else [],
    )


def status(history: History) -> dict[str, ModelStatus]:
    """Return the status of every known model, also of those with no data."""
    return {name: _status(history[name]) for name in model_names()}
