"""The commands as methods, for notebooks and a user's own flows."""

import json
import os
from collections.abc import Container, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from linewarden.calls import Result, call

StrPath = str | os.PathLike[str]
REFUSED_DATA = 3
GATES_FAILED = 4


def _absolute(path: StrPath | None) -> Path | None:
    """The command runs in the workspace, and a caller's paths start in the caller's folder."""
    return None if path is None else Path(path).expanduser().absolute()


def _photo(name: StrPath | None) -> StrPath | None:
    """Return a file as an absolute path, and a digest or a batch's name as it is."""
    return _absolute(name) if name and (isinstance(name, os.PathLike) or Path(name).is_file()) else name


def _assignments(settings: Mapping[str, Any] | None) -> list[str]:
    """NumPy's numbers become plain ones, and paths become text."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    return [f"{key}={json.dumps(value, default=plain, ensure_ascii=False)}" for key, value in (settings or {}).items()]


class Workspace:
    """A workspace on disk. Each method runs the command of its name, and returns the fields of its `--json`.

    A command that fails raises `CommandError`. Failed gates, and a delivery that `validate` refuses, are results.
    `actor` is the e-mail address that the ledger records. Without it, git says who you are.
    """

    def __init__(self, path: StrPath = ".", actor: str | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.actor = actor

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"

    def _run(self, command: str, *arguments: object, outcomes: Container[int] = (), **options: Any) -> Any:
        return call(["-C", str(self.path), *command.split()], arguments, options, self.actor, outcomes)

    @classmethod
    def init(cls, path: StrPath, *, team: StrPath | None = None, actor: str | None = None) -> Self:
        """Make a workspace, on the servers that the file `team` names if that is given."""
        return cls(call(["init"], [path], {"team": team}, actor).workspace, actor)

    @classmethod
    def restore(cls, backup: StrPath, path: StrPath, *, team: StrPath | None = None, actor: str | None = None) -> Self:
        """Make a workspace from a backup."""
        return cls(call(["restore"], [backup, path], {"team": team}, actor).workspace, actor)

    def sample(self) -> Result:
        """Render the synthetic sample survey into the workspace."""
        return self._run("sample")

    def status(self) -> Result:
        """Return each model's champion, challenger, last run, and data not yet trained on."""
        return self._run("status")

    def validate(self, family: str, path: StrPath, *, report: StrPath | None = None) -> Result:
        """Check a delivery, and change nothing. The result's `refusal` says why it cannot be used, if it cannot."""
        return self._run("validate", family, _absolute(path), report=_absolute(report), outcomes=[REFUSED_DATA])

    def ingest(
        self,
        family: str,
        path: StrPath,
        *,
        batch: str | None = None,
        split: str | None = None,
        readmit: bool = False,
        report: StrPath | None = None,
    ) -> Result:
        """Validate a delivery, copy it in and version it. One that is refused raises."""
        options: dict[str, Any] = {"batch": batch, "split": split, "readmit": readmit, "report": _absolute(report)}
        return self._run("ingest", family, _absolute(path), **options)

    def withdraw(self, family: str, *targets: StrPath, reason: str, erase: bool = False) -> Result:
        """Take photos, given as files or digests, or whole batches out of the data."""
        return self._run("withdraw", family, *map(_photo, targets), reason=reason, erase=erase)

    def data_docs(self) -> Result:
        """Build Great Expectations' pages. The result's `index` is the first."""
        return self._run("data-docs")

    def retrain(
        self,
        *families: str,
        recipe: str | None = None,
        preset: str | None = None,
        trials: int | None = None,
        set: Mapping[str, Any] | None = None,
    ) -> Result:
        """Version, validate, tune, train, register and gate. `set` has settings for this run, such as {"seed": 1}."""
        options: dict[str, Any] = {"recipe": recipe, "preset": preset, "trials": trials, "set": _assignments(set)}
        return self._run("retrain", *families, outcomes=[GATES_FAILED], **options)

    def tune(
        self,
        *families: str,
        recipe: str | None = None,
        preset: str | None = None,
        trials: int | None = None,
        set: Mapping[str, Any] | None = None,
    ) -> Result:
        """Run the studies alone."""
        return self._run("tune", *families, recipe=recipe, preset=preset, trials=trials, set=_assignments(set))

    def gate(self, family: str, version: int) -> Result:
        """Gate a version again, on today's test set and policy."""
        return self._run("gate", family, version, outcomes=[GATES_FAILED])

    def review(self, family: str, version: int | None = None, *, out: StrPath | None = None) -> Result:
        """Return a candidate's review, and with `out` save its page."""
        return self._run("review", family, version, out=_absolute(out))

    def approve(self, family: str, version: int, reason: str, *, key: StrPath | None = None) -> Result:
        """Make the challenger the champion."""
        return self._run("approve", family, version, reason=reason, key=_absolute(key))

    def reject(self, family: str, version: int, reason: str, *, key: StrPath | None = None) -> Result:
        """Turn the challenger down."""
        return self._run("reject", family, version, reason=reason, key=_absolute(key))

    def rollback(self, family: str, reason: str, *, to: int | str | None = None, key: StrPath | None = None) -> Result:
        """Take the champion down, for the previous one, for the version `to`, or with `to="none"` for none."""
        return self._run("rollback", family, reason=reason, to=to, key=_absolute(key))

    def reviewers_list(self) -> Result:
        """Return the enrolled keys, by reviewer."""
        return self._run("reviewers list")

    def reviewers_add(self, email: str, public_key: StrPath, *, key: StrPath | None = None) -> Result:
        """Enrol a key."""
        return self._run("reviewers add", email, _absolute(public_key), key=_absolute(key))

    def reviewers_remove(self, email: str, reason: str, *, key: StrPath | None = None) -> Result:
        """Take a reviewer's keys out."""
        return self._run("reviewers remove", email, reason=reason, key=_absolute(key))

    def reviewers_recover(self, public_key: StrPath, reason: str, *, key: StrPath | None = None) -> Result:
        """Replace all keys with a new one."""
        return self._run("reviewers recover", _absolute(public_key), reason=reason, key=_absolute(key))

    def predict(self, family: str, path: StrPath, out: StrPath, *, version: int | None = None) -> Result:
        """Run the champion, or any registered version, on photos."""
        return self._run("predict", family, _absolute(path), out=_absolute(out), version=version)

    def evaluate(self, family: str, path: StrPath, *, version: int | None = None) -> Result:
        """Score a model on a labelled delivery."""
        return self._run("evaluate", family, _absolute(path), version=version)

    def inspect(self, path: StrPath, out: StrPath, *, labels: bool = False) -> Result:
        """Run all champions over a flight."""
        return self._run("inspect", _absolute(path), out=_absolute(out), labels=labels)

    def export(self, family: str, out: StrPath, *, version: int | None = None) -> Result:
        """Write the champion as ONNX, with a script that needs no torch."""
        return self._run("export", family, out=_absolute(out), version=version)

    def lineage(
        self,
        family: str | None = None,
        version: int | None = None,
        *,
        at: str | datetime | None = None,
        photo: StrPath | None = None,
        finding: str | None = None,
    ) -> Result:
        """Trace back from a model or a finding, or forward from a photo."""
        return self._run("lineage", family, version, at=at, photo=_photo(photo), finding=finding)

    def diff(self, family: str, old: int, new: int) -> Result:
        """Return the photos, settings, policy and code that two versions differ by."""
        return self._run("diff", family, old, new)

    def audit_verify(
        self, bundle: StrPath | None = None, *, head: str | None = None, signers: StrPath | None = None
    ) -> Result:
        """Check the workspace or a bundle. A fault raises, and the error's `result` lists them all."""
        return self._run("audit verify", _absolute(bundle), head=head, signers=_absolute(signers))

    def audit_export(
        self, family: str, version: int, out: StrPath, *, photos: bool = False, positions: bool = False
    ) -> Result:
        """Write one archive with a version's report, manifests, decisions and weights."""
        return self._run("audit export", family, version, out=_absolute(out), photos=photos, positions=positions)

    def audit_reproduce(self, family: str, version: int, *, retrain: bool = False) -> Result:
        """Repeat a version's scores, and with `retrain` its training. A difference raises."""
        return self._run("audit reproduce", family, version, retrain=retrain)

    def schedule_set(
        self,
        *,
        cron: str | None = None,
        timezone: str | None = None,
        watch: bool = False,
        every: int | None = None,
        quiet: int | None = None,
        enough: int | None = None,
        notify: str | None = None,
    ) -> Result:
        """Replace the schedule."""
        timing: dict[str, Any] = {"cron": cron, "timezone": timezone, "every": every, "quiet": quiet}
        return self._run("schedule set", watch=watch, enough=enough, notify=notify, **timing)

    def schedule_show(self) -> Result | None:
        """Return the current schedule, if there is one."""
        return self._run("schedule show")

    def schedule_test(self) -> Result:
        """Send a test notice, and then those that wait."""
        return self._run("schedule test")

    def schedule_clear(self) -> None:
        """End the schedule."""
        self._run("schedule clear")

    def backup(self, path: StrPath) -> Result:
        """Copy the ledger, registry, weights, git history and data into a new folder."""
        return self._run("backup", _absolute(path))

    def gc(self) -> Result:
        """Free the space of old packs and unregistered stages."""
        return self._run("gc")

    def retire(self) -> Result:
        """Have this workspace refuse all further work, since a team's servers took over from it."""
        return self._run("retire")
