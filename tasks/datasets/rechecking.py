"""Checks once more, from the archived label files, the data that an earlier revision of the checks let in."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tasks.core.progress import say
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.datasets.redaction import redact_archives
from tasks.datasets.unchecked import capped_expectations, unchecked_entries
from tasks.datasets.versions import publish, samples_of
from tasks.domain.readings import Reading
from tasks.domain.samples import Sample
from tasks.formats.label_archives import is_label_archive, unpack_labels
from tasks.intake.delivery import Delivery
from tasks.ledger.chain import Entry
from tasks.ledger.history import History, ModelHistory
from tasks.ledger.records import DataChange
from tasks.settings.models import Model, model_named, model_names
from tasks.settings.params import load_params
from tasks.settings.suites import delivery_suite
from tasks.versioning import cache

MISREAD = re.compile(rb'"iscrowd"\s*:\s*"?(1|true)|<difficult>\s*(1|true)|^[ \t]*\d+([ \t]+[-\d.e]+){6}', re.I | re.M)
"""Crowd and difficult boxes were read as ordinary ones, and every long YOLO row as a polygon."""
REASON = "checked again after an upgrade"


def _label_files(workspace: Workspace, model_name: str, data: DataChange, earlier: str) -> dict[str, bytes] | None:
    """The label files that came with an ingest, or None if their archive is lost."""
    listed = cache.listing(workspace, data.data_version)
    archives = [
        name for name in listed if name.startswith(f"{model_name}/batches/{data.batch}/") and is_label_archive(name)
    ]
    before = cache.listing(workspace, earlier)
    files: dict[str, bytes] = {}
    for name in [name for name in archives if name not in before] or archives:
        in_data = workspace.root / "data" / name
        archive = in_data.read_bytes() if in_data.exists() else cache.read(workspace, listed[name])
        if archive is None:
            return None
        files |= unpack_labels(archive)
    return files


def _read_again(
    workspace: Workspace, model: Model, samples: Sequence[Sample], label_files: dict[str, bytes]
) -> dict[str, tuple[Reading, dict[str, str]]]:
    """Puts the delivery together again. Gives each photo's reading, and its faults by expectation, by its path."""
    from tasks.datasets.expectations.verdicts import validate_delivery

    folder = workspace.data(model.name)
    whole = [sample for sample in samples if all((folder / name).exists() for name in sample.files.values())]
    if not whole:
        return {}
    with tempfile.TemporaryDirectory(dir=workspace.state) as scratch:
        # A delivery's own name may be its class.
        root = Path(scratch, whole[0].label or "delivery")
        for name, content in label_files.items():
            write_whole(root / name, content, lasting=False)
        for sample in whole:
            for sha, name in sample.files.items():
                write_whole(root / sample.sources[sha], (folder / name).read_bytes(), lasting=False)
        readings = model.family.read(Delivery(root, load_params(workspace.root).intake.labels))
    results = validate_delivery(model.family, readings, delivery_suite(model), 1.0)
    return {reading.sample.source: (reading, faults) for reading, faults in zip(readings, results.faults, strict=True)}


def _mended(stored: Sample, reading: Reading, faults: dict[str, str], suspected: set[str]) -> Sample:
    """Only a suspected fault counts: any other may come from settings that changed since, such as `intake.labels`."""
    reasons = [reason for name, reason in faults.items() if name in suspected]
    if reasons:
        return replace(stored, withdrawn=f"{REASON}: {reasons[0]}")
    known = {box.label for box in stored.boxes}
    if faults or not stored.boxes or not known.issuperset(box.label for box in reading.sample.boxes):
        return stored
    return replace(stored, boxes=reading.sample.boxes, ignored=reading.sample.ignored)


def _recheck_ingest(
    workspace: Workspace, model: Model, history: ModelHistory, entry: Entry[DataChange], current: dict[str, Sample]
) -> dict[str, Sample]:
    """The samples that this ingest got wrong and that nobody has corrected since, as they should be, by digest."""
    earlier = [history.data_at(other.number) for other in history.data if other.number < entry.number][-1:]
    capped = capped_expectations(workspace, entry.record)
    label_files = _label_files(workspace, model.name, entry.record, earlier[0].data_version if earlier else "")
    if not capped and not any(map(MISREAD.search, (label_files or {}).values())):
        return {}
    say(f"{model.name}: checking the batch {entry.record.batch} again.")
    before = {sample.sha256: sample for data in earlier for sample in samples_of(workspace, data)}
    stored = [
        current[sample.sha256]
        for sample in samples_of(workspace, history.data_at(entry.number))
        if not current[sample.sha256].withdrawn and current[sample.sha256].teaching == sample.teaching
    ]
    added = [sample for sample in stored if sample.sha256 not in before]
    readings = {} if label_files is None else _read_again(workspace, model, added, label_files)
    mended = {}
    for sample in added:
        if sample.source in readings:
            mended[sample.sha256] = _mended(sample, *readings[sample.source], capped | {"readable labels"})
        elif capped:
            mended[sample.sha256] = replace(sample, withdrawn=f"{REASON}: its photo or its label file is lost")
    # A photo that came again had a path that was not kept. A bad label file left it with no labels.
    for sample in stored if capped else ():
        relabelled = sample.sha256 in before and before[sample.sha256].teaching != sample.teaching
        if relabelled and not any(sample.teaching):
            mended[sample.sha256] = replace(sample, withdrawn=f"{REASON}: {entry.record.batch} left it with no label")
    return mended


def _recheck_model(workspace: Workspace, model: Model, history: ModelHistory) -> None:
    from tasks.datasets.grouping.groups import count_moved, regroup

    before = samples_of(workspace, history.data[-1].record)
    current = {sample.sha256: sample for sample in before}
    for entry in unchecked_entries(history):
        if entry.record.action == "ingest":
            current |= _recheck_ingest(workspace, model, history, entry, current)
    after = regroup(list(current.values()))
    pairs = list(zip(before, after, strict=True))
    withdrawn = tuple(new.sha256 for old, new in pairs if new.withdrawn != old.withdrawn)
    relabelled = sum(new.teaching != old.teaching for old, new in pairs)
    moved = count_moved(before, after)
    summary = f"{REASON}, {len(withdrawn)} withdrawn, {relabelled} relabelled and {moved} moved to another split"
    publish(
        workspace,
        model.name,
        before,
        after,
        *redact_archives(workspace.data(model.name), [sample for sample in after if sample.erased]),
        action="withdraw",
        summary=summary,
        reason=REASON,
        photos=withdrawn,
    )
    advice = " Mend their labels, and ingest them again with --readmit." if withdrawn else ""
    say(f"{model.name}: {summary}.{advice}")


def recheck(workspace: Workspace) -> None:
    """Give each family whose data is unchecked a new data version, with the bad photos withdrawn.

    That version's ledger entry shows that the check was made, so it runs once. The caller holds the workspace's lock.
    """
    history = History.of(workspace)
    for name in model_names():
        if unchecked_entries(history[name]):
            _recheck_model(workspace, model_named(name), history[name])
