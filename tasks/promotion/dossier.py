"""All that a reviewer needs to know of a candidate: one value for the JSON, the terminal and the page."""

import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tasks.audit.restoring import photos_at
from tasks.errors import DataError, Refused, UsageError
from tasks.family import Curve, Family
from tasks.figures import jpeg, preview
from tasks.intake.manifest import decode_manifest
from tasks.intake.samples import Sample
from tasks.lineage.backward import DataEvent, GateEvent, Lineage, lineage
from tasks.lineage.between import Difference, difference
from tasks.promotion.decisions import approval, what_moved
from tasks.promotion.history import FamilyHistory, History, Version
from tasks.promotion.records import GateReport, Metrics
from tasks.scoring import Row, decode_rows, metrics_of, preview_path
from tasks.settings.policy import load_policy
from tasks.workspace import Workspace

Side = Literal["candidate", "champion", "before"]
SHOWN = 6


class Example(BaseModel):
    photo: str
    part: int
    name: str
    candidate: str
    champion: str | None
    """What each made of it, in words."""


class Dossier(BaseModel):
    verdict: str
    model: Lineage
    report: GateEvent
    report_hash: str
    primary: str
    void: list[str]
    """What has changed since the report was made."""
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


def _tested(workspace: Workspace, history: FamilyHistory, report: GateReport, photos: list[str]) -> dict[str, Sample]:
    manifest = workspace.store.get(history.data_at(report.data_entry).manifest)
    return {sample.sha256: sample for sample in decode_manifest(manifest, only=photos)}


def _verdict(version: Version, void: Sequence[str]) -> str:
    report = version.gates[-1].record
    if version.state == "champion":
        return "This is the champion" + (", self-approved." if version.self_approved else ".")
    if failed := [gate.name for gate in report.gates if not gate.passed]:
        return f"Failed {len(failed)} of {len(report.gates)} gates: {', '.join(failed)}."
    if version.state != "challenger":
        return f"Passed its gates, but is {'a ' if version.state == 'former champion' else ''}{version.state}."
    if void:
        return "Must be gated again before anyone approves it."
    if comparison := report.comparison:
        return f"Passed all {len(report.gates)} gates, and is {comparison.verdict} than the champion."
    return f"Passed all {len(report.gates)} gates. There is no champion to compare it with."


def dossier(workspace: Workspace, family: Family, number: int | None) -> Dossier:
    """With no number: the challenger, else the latest version."""
    workspace.pull()
    history = History.of(workspace)
    standing = history[family.name]
    version = standing.version(number or standing.challenger or len(standing.versions) or None)
    number = version.model.version
    if not (report := version.report):
        raise UsageError(f"{family.name} {number} has no gate report. Run `linewarden gate {family.name} {number}`.")
    model = lineage(workspace, standing, version)
    if version.state == "challenger":
        model = model.model_copy(update={"authors": tuple(version.barred)})
    ours = _rows(workspace, report.rows)
    theirs = _rows(workspace, report.comparison.rows) if report.comparison else {}
    champion = standing.version(report.comparison.version) if report.comparison else None
    change = {key: ours[key].loss - (theirs[key].loss if theirs else 0) for key in theirs or ours}
    order = sorted(change, key=change.__getitem__)
    samples = _tested(workspace, standing, report, [photo for photo, _ in order[:SHOWN] + order[-SHOWN:]])

    def example(key: tuple[str, int]) -> Example:
        captions = [family.caption(side[key].values) if side else None for side in (ours, theirs)]
        name = f"{samples[key[0]].batch}/{samples[key[0]].source}"
        return Example(photo=key[0], part=key[1], name=name, candidate=captions[0] or "", champion=captions[1])

    try:
        refusal = None
        approval(workspace, history, family.name, number, "")
    except Refused as error:
        refusal = str(error)
    void = what_moved(standing, report, load_policy(workspace.root)) if version.state == "challenger" else []
    old_curves = {curve.title: curve for curve in family.curves([r.values for r in theirs.values()])} if theirs else {}
    return Dossier(
        verdict=_verdict(version, void),
        model=model,
        report=model.gates[-1],
        report_hash=version.gates[-1].hash,
        primary=family.primary,
        void=void,
        refusal=refusal,
        champion_metrics=metrics_of(family, list(theirs.values())) if theirs else None,
        curves=[(curve, old_curves.get(curve.title)) for curve in family.curves([r.values for r in ours.values()])],
        worse=[example(key) for key in order[::-1][:SHOWN] if not theirs or change[key] > 0],
        better=[example(key) for key in order[:SHOWN] if theirs and change[key] < 0],
        has_before=family.changes_photos,
        legend=family.legend,
        crops=family.reads_crops,
        changes=difference(workspace, standing, champion, version) if champion else None,
        deliveries=[event for event in model.data if not champion or event.entry > champion.model.data_entry],
        judged=sum(any(gate.record.test == report.test for gate in v.gates) for v in standing.versions.values()),
        notice=family.recipes[version.model.recipe].notice,
    )


def picture(workspace: Workspace, family: Family, number: int, photo: str, part: int, side: Side) -> bytes | None:
    """A JPEG of one test sample of a version's gate report; nothing if there is none, or it was withdrawn."""
    history = History.of(workspace)
    version = history[family.name].version(number)
    if not (report := version.report) or (side == "champion" and not report.comparison):
        return None
    comparison = report.comparison if side == "champion" else None
    model = history[family.name].version(comparison.version) if comparison else version
    if not (row := _rows(workspace, comparison.rows if comparison else report.rows).get((photo, part))):
        return None
    sample = _tested(workspace, history[family.name], report, [photo])[photo]
    now = history[family.name].data[-1].record
    drawn = preview_path(workspace, photo, model.model.model_sha256)
    try:
        with photos_at(workspace, family.name, now, [sample]) as folder, tempfile.TemporaryDirectory() as scratch:
            if side == "before":
                return jpeg(preview(sample.photo(folder).image))
            if family.changes_photos and not drawn.exists() and (shared := workspace.shelf.read(drawn)):
                (drawn := Path(scratch, drawn.name)).write_bytes(shared)
            return jpeg(family.picture(sample, folder, row.values, drawn))
    except (DataError, Refused, FileNotFoundError):
        return None
