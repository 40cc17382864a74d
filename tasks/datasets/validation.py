"""Checks a delivery, and changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tasks.core.progress import busy
from tasks.datasets.expectations.project import Evidence
from tasks.datasets.report import DeliveryReport, FileReport, IgnoredBoxReport, LabelledBox
from tasks.domain.readings import Reading
from tasks.domain.samples import Sample
from tasks.intake.delivery import Delivery
from tasks.settings.models import Model
from tasks.settings.params import load_params
from tasks.settings.suites import delivery_suite, in_force


@dataclass(frozen=True)
class Validated:
    """A delivery with its report."""

    delivery: Delivery
    report: DeliveryReport
    samples: list[Sample]
    """Those that can be used, in order of path. Copies are among them, since each may tell of a group or split."""
    evidence: Evidence | None


def _mark_copies(readings: Sequence[Reading]) -> list[Reading]:
    """One photo under two names is one sample, unless the two say different things about it."""
    marked = list(readings)
    copies = defaultdict(list)
    for index, reading in enumerate(readings):
        if not reading.faults:
            copies[reading.sample.sha256].append(index)
    for first, *others in copies.values():
        original = readings[first].sample
        rival = next((readings[i].sample for i in others if readings[i].sample.teaching != original.teaching), None)
        for index in [first, *others] if rival else others:
            if rival:
                other = rival if readings[index].sample.teaching == original.teaching else original
                fault = f"it is the same photo as {other.source}, which is labelled differently"
                marked[index] = readings[index].failing("consistent labels", fault)
            else:
                marked[index] = readings[index].having(f"it is a copy of {original.source}, and counts once")
    return marked


def _file_report(reading: Reading, reasons: Sequence[str]) -> FileReport:
    sample = reading.sample
    decoded = bool(reading.sample.sha256)
    measures = ("sha256", "width", "height", "brightness", "contrast", "sharpness")
    return FileReport(
        path=sample.source,
        status="quarantined" if reasons else "repaired" if reading.repairs else "accepted",
        reason="; ".join(reasons or reading.repairs) or None,
        label=sample.label or None,
        boxes=[LabelledBox(label=box.label, box=box.corners) for box in sample.boxes],
        ignored=[IgnoredBoxReport(label=box.label, box=box.corners, reason=why) for box, why in sample.ignored],
        clean=sample.partner.source if sample.partner else None,
        tower_id=sample.asset or None,
        slices=dict(sample.slices),
        **{name: getattr(sample, name) if decoded else None for name in measures},
    )


def validate(model: Model, path: Path, root: Path | None) -> Validated:
    """Read a delivery as the model's family does, and check it by the settings and the suite of a workspace.

    With no `root`, the shipped ones hold. Bad files are reported and never raised. A path with no photo raises
    UsageError, and a disk that fails ReadError.
    """
    settings = load_params(root).intake
    suite = in_force(root, delivery_suite(model))
    delivery = Delivery(path, settings.labels)
    readings = _mark_copies(model.family.read(delivery))

    with busy("Checking the expectations"):
        from tasks.datasets.expectations.verdicts import validate_delivery

        results = validate_delivery(model.family, readings, suite, settings.most_quarantined)
    files = [_file_report(reading, reasons) for reading, reasons in zip(readings, results.reasons, strict=True)]
    notes = delivery.notes + results.notes
    report = DeliveryReport(family=model.name, files=files, expectations=results.outcomes, notes=notes)
    usable = [reading.sample for reading, reasons in zip(readings, results.reasons, strict=True) if not reasons]
    ignoring = [sample for sample in usable if sample.ignored]
    if ignoring:
        report.notes.append(
            "Boxes marked as crowd or difficult, which are neither taught nor scored: "
            f"{sum(len(sample.ignored) for sample in ignoring)}, such as in {ignoring[0].source}."
        )
    return Validated(delivery, report, usable, results.evidence)
