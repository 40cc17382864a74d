"""Validates a delivery, copies it in and versions it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from pydantic import BaseModel, Field

from tasks.core.errors import DataError, UsageError, unknown
from tasks.core.store import digest
from tasks.core.workspace import Workspace
from tasks.datasets.catching_up import catch_up
from tasks.datasets.drift import drift_from_champion
from tasks.datasets.expectations.project import commit_suites, share_results
from tasks.datasets.grouping.groups import assign_groups, count_moved, regroup
from tasks.datasets.proposals import mark_model_labelled
from tasks.datasets.report import DeliveryReport
from tasks.datasets.splits import assign_splits
from tasks.datasets.validation import Validated, validate
from tasks.datasets.versions import current_samples, damaged, publish
from tasks.domain.samples import HELD, SPLIT_NAMES, SPLITS, Sample, files_of
from tasks.family import Family
from tasks.formats.label_archives import label_archive_name, pack_labels
from tasks.intake.delivery import Delivery
from tasks.settings.models import Model
from tasks.settings.params import load_params

BATCH_NAME = re.compile(r"\w([\w .+-]{0,78}\w)?")


class Ingested(BaseModel):
    """What an ingest found and changed."""

    report: DeliveryReport
    batch: str | None = None
    added: int = 0
    relabelled: int = 0
    """Known photos whose labels, tower id, slices or confirmation changed, or that were readmitted."""
    unchanged: int = 0
    moved: int = 0
    """Known photos that changed split, because their group was merged with one nearer to training."""
    restored: int = 0
    """Known photos whose file was lost or damaged."""
    splits: dict[str, int] = Field(default_factory=dict)
    """The model's samples now."""
    data_version: str | None = None
    """Nothing if the workspace was left as it was."""

    @property
    def summary(self) -> str:
        if not self.data_version:
            return "Nothing in it is new, so nothing was taken from it."
        splits = ", ".join(f"{count} {name}" for name, count in self.splits.items())
        restored = f" {self.restored} lost or damaged files are restored." if self.restored else ""
        return f"Batch {self.batch}: {self.added} new, {self.relabelled} changed. Now {splits}.{restored}"


def _free_name(folder: str, taken: set[str]) -> str:
    """Two cards that are both called DCIM are two batches."""
    name = re.sub(r"[\W_]+", "-", folder)[:60].strip("-") or "batch"
    numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(free for free in numbered if free.casefold() not in taken)


def _once(samples: Iterable[Sample]) -> dict[str, Sample]:
    """The first copy of each photo by its digest, with what only a later copy says of it."""
    once: dict[str, Sample] = {}
    for sample in samples:
        first = once.setdefault(sample.sha256, sample)
        if first is not sample:
            once[sample.sha256] = replace(
                first,
                asset=first.asset or sample.asset,
                slices=first.slices or sample.slices,
                confirmed=first.confirmed or sample.confirmed,
                model_labelled=first.model_labelled and sample.model_labelled,
            )
    return once


def _corrected(known: Sample, copies: Sequence[Sample]) -> Sample:
    """What a delivery leaves unsaid stays as it is known, and a model's labels never replace a person's."""
    delivered = _once(copies)[known.sha256]
    keeps_id = not delivered.asset or known.asset in {copy.asset for copy in copies} - {""}
    described = replace(
        known,
        asset=known.asset if keeps_id else delivered.asset,
        slices=delivered.slices or known.slices,
        position=delivered.position if known.erased else known.position,
        withdrawn="",
        erased=False,
    )
    if delivered.model_labelled and not known.model_labelled:
        return described
    same_partner = delivered.sources.keys() == known.sources.keys()
    return replace(
        described,
        model_labelled=delivered.model_labelled,
        confirmed=delivered.confirmed or (known.confirmed and known.teaching == delivered.teaching),
        label=delivered.label,
        boxes=delivered.boxes,
        ignored=delivered.ignored,
        partner=known.partner if same_partner else delivered.partner,
        fingerprint=known.fingerprint if same_partner else delivered.fingerprint,
    )


def _correct_known(
    before: Sequence[Sample], delivered: Sequence[Sample], notes: list[str], *, readmit: bool
) -> list[Sample]:
    """The stored samples in their order, with what the delivery says of them."""
    copies = defaultdict(list)
    for sample in delivered:
        copies[sample.sha256].append(sample)
    corrected = []
    for known in before:
        again = copies.get(known.sha256)
        if again and known.withdrawn and not readmit:
            notes.append(f"{again[-1].source} was withdrawn ({known.withdrawn}), and stays out without --readmit.")
            again = None
        corrected.append(_corrected(known, again) if again else known)
    return corrected


def _regroup_known(corrected: Sequence[Sample], delivered: Sequence[Sample]) -> list[Sample]:
    """A photo keeps one tower id, but each id that it was delivered with joins it to that tower's group."""
    known = {sample.sha256: sample for sample in corrected}
    other_ids = [
        replace(known[sample.sha256], asset=sample.asset)
        for sample in delivered
        if sample.sha256 in known and sample.asset not in ("", known[sample.sha256].asset)
    ]
    return regroup([*corrected, *other_ids])[: len(corrected)]


def _place_new(known: list[Sample], new: Sequence[Sample], family: Family, seed: int, notes: list[str]) -> list[Sample]:
    """All samples, each once, with their groups and splits."""
    if not new:
        return known
    grouped, settled = assign_groups(known, new)
    placed, overruled = assign_splits(grouped, settled, family.labels, seed)
    notes += overruled
    return regroup(list(_once(placed).values()))


def _split_notes(before: Sequence[Sample], delivered: Sequence[Sample], after: Sequence[Sample]) -> list[str]:
    known = {sample.sha256 for sample in before}
    stored = {sample.sha256: sample for sample in after}
    notes = []
    for sha256, sample in _once(delivered).items():
        split = stored[sha256].split
        if sha256 not in known and split == HELD:
            notes.append(f"{sample.source} would join two splits, so nothing will use it.")
        elif sha256 in known and sample.split not in ("", split) and not stored[sha256].withdrawn:
            notes.append(f"{sample.source} was given for {sample.split}, but is already in {split}.")
    moved = count_moved(before, after)
    if moved:
        notes.append(f"Groups that show one asset were merged, so {moved} photos moved to a split nearer to training.")
    return notes


def _checked_content(delivery: Delivery, name: str, sha256: str) -> bytes:
    content = delivery.read(name)
    if digest(content) != sha256:
        raise DataError(f"{delivery.files[name]} changed while it was being ingested. Let the copy finish first.")
    return content


def _additions(
    delivery: Delivery, delivered: Sequence[Sample], wanted: dict[str, str]
) -> dict[str, Callable[[], bytes]]:
    sources = {sha: source for sample in delivered for sha, source in sample.sources.items()}
    return {
        name: partial(_checked_content, delivery, sources[sha], sha) for name, sha in wanted.items() if sha in sources
    }


def _label_addition(delivery: Delivery, batch: str) -> dict[str, Callable[[], bytes]]:
    if not delivery.label_files:
        return {}
    archive = pack_labels({name: delivery.read(name) for name in delivery.label_files})
    return {label_archive_name(batch, archive): lambda: archive}


def _as_delivered(
    workspace: Workspace, model: Model, checked: Validated, batch: str, split: str | None
) -> list[Sample]:
    """The usable samples with their batch and given split, and marked where a model labelled them."""
    assigned = SPLIT_NAMES[split.casefold()] if split else ""
    delivered = [replace(sample, batch=batch, split=assigned or sample.split) for sample in checked.samples]
    delivered = mark_model_labelled(workspace, model, delivered)
    unconfirmed = sum(sample.model_labelled for sample in delivered)
    if unconfirmed:
        note = f"{unconfirmed} came back as a model labelled them. Unconfirmed, they can only train."
        checked.report.notes.append(note)
    return delivered


def _check_options(batch: str | None, split: str | None) -> None:
    if batch is not None and not BATCH_NAME.fullmatch(batch):
        raise UsageError(f"The batch name {batch!r} should be up to 80 letters, digits, spaces, dots and dashes.")
    if split is not None and split.casefold() not in SPLIT_NAMES:
        raise UsageError(f"--split: {unknown('split', split, SPLITS)}")


def ingest(
    workspace: Workspace,
    model: Model,
    path: Path,
    batch: str | None = None,
    split: str | None = None,
    *,
    readmit: bool = False,
) -> Ingested:
    """Adds a delivery's new photos to a model's data, corrects the known ones, and returns what changed.

    Stored groups that turn out to show one asset are merged towards training. A refused delivery leaves the workspace
    as it was, and so does one that changes nothing or can no longer be read.
    """
    _check_options(batch, split)
    workspace.pull()
    params = load_params(workspace.root)
    checked = validate(model, path, workspace.root)
    report = checked.report
    if report.refusal:
        return Ingested(report=report)

    with workspace.working():
        catch_up(workspace)
        before = current_samples(workspace, model.name)
        batch = batch or _free_name(checked.delivery.root.name, {sample.batch.casefold() for sample in before})
        delivered = _as_delivered(workspace, model, checked, batch, split)
        known = {sample.sha256 for sample in before}
        new = [sample for sample in delivered if sample.sha256 not in known]
        corrected = _correct_known(before, delivered, report.notes, readmit=readmit)
        after = _place_new(_regroup_known(corrected, delivered), new, model.family, params.general.seed, report.notes)
        report.notes += _split_notes(before, delivered, after)

        added = len(after) - len(before)
        relabelled = sum(old != now for old, now in zip(before, corrected, strict=True))
        unchanged = len({sample.sha256 for sample in delivered}) - added - relabelled
        moved = count_moved(before, after)
        photos = files_of(after)
        additions = _additions(checked.delivery, delivered, photos)
        stored = {name: photos[name] for name in additions.keys() & files_of(before).keys()}
        restored = len(damaged(workspace.data(model.name), stored))
        if after == before and not restored:
            return Ingested(report=report, unchanged=unchanged)

        report.drift = drift_from_champion(workspace, model, new)
        additions |= _label_addition(checked.delivery, batch)
        extras = "".join(f", {number} {what}" for what, number in (("moved", moved), ("restored", restored)) if number)
        assert checked.evidence
        commit_suites(workspace, model)
        change = publish(
            workspace,
            model.name,
            before,
            after,
            additions,
            action="ingest",
            summary=f"ingest {batch}, {added} new and {relabelled} changed{extras}",
            batch=batch,
            changed=added + relabelled,
            report=workspace.store.put(report.in_brief().model_dump_json().encode()),
            suite_run=checked.evidence.keep(workspace),
        ).record
        share_results(workspace)
    return Ingested(
        report=report,
        batch=batch,
        added=added,
        relabelled=relabelled,
        unchanged=unchanged,
        moved=moved,
        restored=restored,
        splits=change.counts,
        data_version=change.data_version,
    )
