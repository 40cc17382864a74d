"""All that a reviewer needs to know of a candidate: one value for the JSON, the terminal and the page."""

import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tasks.core.errors import DataError, Refused, UsageError
from tasks.core.workspace import Workspace
from tasks.datasets.restoring import photos_at
from tasks.domain.drawing import jpeg, preview
from tasks.domain.samples import Sample
from tasks.domain.scores import Curve
from tasks.evaluation.scoring import Row, decode_rows, metrics_of, preview_path
from tasks.formats.manifest import decode_manifest
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import GateReport, Metrics
from tasks.lineage.backward import DataEvent, GateEvent, Lineage, lineage
from tasks.lineage.between import Difference, difference
from tasks.promotion.decisions import approval, what_moved
from tasks.settings.models import Model
from tasks.settings.policy import load_policy, missing_bounds

Side = Literal["candidate", "champion", "before"]
SHOWN = 6


class Example(BaseModel):
    """A test sample to show, with a caption for each model."""

    photo: str
    part: int
    name: str
    candidate: str
    champion: str | None
    """What each made of it, in words."""


class Review(BaseModel):
    """What the review page and `review MODEL` show."""

    verdict: str
    model: Lineage
    report: GateEvent
    report_hash: str
    primary: str
    void: list[str]
    """What has changed since the report was made."""
    lacks: str | None
    """The bounds that the policy of its report lacks, as advice."""
    refusal: str | None
    """Why the person asking could not approve it now."""
    champion_metrics: Metrics | None
    curves: list[tuple[Curve, Curve | None]]
    worse: list[Example]
    """With no champion, those that it does worst on."""
    better: list[Example]
    has_before: bool
    crops: bool
    legend: str
    changes: Difference | None
    deliveries: list[DataEvent]
    """Those that the champion did not learn from."""
    judged: int
    """How many candidates this test set has judged. The more, the more a pass may be luck."""
    notice: str


@lru_cache(maxsize=8)
def _rows(workspace: Workspace, name: str) -> dict[tuple[str, int], Row]:
    return {(row.photo, row.part): row for row in decode_rows(workspace.store.get(name))}


def _tested(workspace: Workspace, history: ModelHistory, report: GateReport, photos: list[str]) -> dict[str, Sample]:
    manifest = workspace.store.get(history.data_at(report.data_entry).manifest)
    return {sample.sha256: sample for sample in decode_manifest(manifest, only=photos)}


def _verdict(version: Version, void: Sequence[str]) -> str:
    report = version.gates[-1].record
    if version.state == "champion":
        return "This is the champion" + (", self-approved." if version.self_approved else ".")
    failed = [gate.name for gate in report.gates if not gate.passed]
    if failed:
        return f"Failed {len(failed)} of {len(report.gates)} gates: {', '.join(failed)}."
    if version.state != "challenger":
        return f"Passed its gates, but is {'a ' if version.state == 'former champion' else ''}{version.state}."
    if void:
        return "Must be gated again before anyone approves it."
    comparison = report.comparison
    if comparison:
        return f"Passed all {len(report.gates)} gates, and is {comparison.verdict} than the champion."
    return f"Passed all {len(report.gates)} gates. There is no champion to compare it with."


def candidate_review(workspace: Workspace, model: Model, number: int | None) -> Review:
    """Return the review of a version.

    With no number that is the challenger, or else the latest. A version that was never gated raises UsageError.
    """
    workspace.pull()
    history = History.of(workspace)
    model_history = history[model.name]
    version = model_history.version(number or model_history.challenger or len(model_history.versions) or None)
    number = version.record.version
    report = version.report
    if not report:
        raise UsageError(f"{model.name} {number} has no gate report. Run `linewarden gate {model.name} {number}`.")
    origin = lineage(workspace, model_history, version)
    if version.state == "challenger":
        origin = origin.model_copy(update={"authors": tuple(version.barred)})
    ours = _rows(workspace, report.rows)
    theirs = _rows(workspace, report.comparison.rows) if report.comparison else {}
    champion = model_history.version(report.comparison.version) if report.comparison else None
    change = {key: ours[key].loss - (theirs[key].loss if theirs else 0) for key in theirs or ours}
    order = sorted(change, key=change.__getitem__)
    samples = _tested(workspace, model_history, report, [photo for photo, _ in order[:SHOWN] + order[-SHOWN:]])

    def example(key: tuple[str, int]) -> Example:
        captions = [model.family.caption(side[key].values) if side else None for side in (ours, theirs)]
        name = f"{samples[key[0]].batch}/{samples[key[0]].source}"
        return Example(photo=key[0], part=key[1], name=name, candidate=captions[0] or "", champion=captions[1])

    try:
        refusal = None
        approval(workspace, history, model.name, number, "")
    except Refused as error:
        refusal = str(error)
    void = what_moved(model_history, report, load_policy(workspace.root)) if version.state == "challenger" else []
    old_curves = (
        {curve.title: curve for curve in model.family.curves([r.values for r in theirs.values()])} if theirs else {}
    )
    return Review(
        verdict=_verdict(version, void),
        model=origin,
        report=origin.gates[-1],
        report_hash=version.gates[-1].hash,
        primary=model.family.primary,
        void=void,
        lacks=missing_bounds(model, report.policy),
        refusal=refusal,
        champion_metrics=metrics_of(model.family, list(theirs.values())) if theirs else None,
        curves=[
            (curve, old_curves.get(curve.title)) for curve in model.family.curves([r.values for r in ours.values()])
        ],
        worse=[example(key) for key in order[::-1][:SHOWN] if not theirs or change[key] > 0],
        better=[example(key) for key in order[:SHOWN] if theirs and change[key] < 0],
        has_before=model.family.changes_photos,
        legend=model.family.legend,
        crops=model.family.reads_crops,
        changes=difference(workspace, model_history, champion, version) if champion else None,
        deliveries=[event for event in origin.data if not champion or event.entry > champion.record.data_entry],
        judged=sum(any(gate.record.test == report.test for gate in v.gates) for v in model_history.versions.values()),
        notice=model.family.recipes[version.record.recipe].notice,
    )


def picture(workspace: Workspace, model: Model, number: int, photo: str, part: int, side: Side) -> bytes | None:
    """Return a JPEG of one test sample of a version's gate report, or None if there is none or it was erased."""
    history = History.of(workspace)
    version = history[model.name].version(number)
    report = version.report
    if not report or (side == "champion" and not report.comparison):
        return None
    comparison = report.comparison if side == "champion" else None
    shown = history[model.name].version(comparison.version) if comparison else version
    row = _rows(workspace, comparison.rows if comparison else report.rows).get((photo, part))
    if not row:
        return None
    sample = _tested(workspace, history[model.name], report, [photo])[photo]
    now = history[model.name].data[-1].record
    drawn = preview_path(workspace, photo, shown.record.model_sha256)
    try:
        with photos_at(workspace, model.name, now, [sample]) as folder, tempfile.TemporaryDirectory() as scratch:
            if side == "before":
                return jpeg(preview(sample.photo(folder).image))
            is_elsewhere = model.family.changes_photos and not drawn.exists()
            shared = workspace.remote_store.read(drawn) if is_elsewhere else None
            if shared:
                drawn = Path(scratch, drawn.name)
                drawn.write_bytes(shared)
            return jpeg(model.family.picture(sample, folder, row.values, drawn))
    except DataError, Refused, FileNotFoundError:
        return None
