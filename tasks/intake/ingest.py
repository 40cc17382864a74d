"""Validates a delivery, copies it in and versions it."""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pydantic import BaseModel, Field

from tasks.errors import DataError, UsageError, unknown
from tasks.family import Family
from tasks.intake.data_set import current_samples, files_of, publish
from tasks.intake.delivery import SPLIT_NAMES, Delivery
from tasks.intake.drift import drift_from_champion
from tasks.intake.groups import assign_groups
from tasks.intake.proposals import mark_model_labelled
from tasks.intake.report import DeliveryReport
from tasks.intake.samples import HELD, SPLITS, Sample
from tasks.intake.splits import assign_splits
from tasks.intake.validation import validate
from tasks.settings.params import load_params
from tasks.store import digest
from tasks.team.catching_up import catch_up
from tasks.workspace import Workspace

BATCH_NAME = re.compile(r"\w([\w .+-]{0,78}\w)?")


class Ingested(BaseModel):
    report: DeliveryReport
    batch: str | None = None
    added: int = 0
    relabelled: int = 0
    unchanged: int = 0
    splits: dict[str, int] = Field(default_factory=dict)
    """The family's samples now."""
    data_version: str | None = None
    """Nothing if the workspace was left as it was."""


def _free_name(folder: str, taken: set[str]) -> str:
    """Two cards that are both called DCIM are two batches."""
    name = re.sub(r"[\W_]+", "-", folder)[:60].strip("-") or "batch"
    return next(free for n in count(1) if (free := name if n == 1 else f"{name}-{n}").casefold() not in taken)


def _corrected(known: Sample, delivered: Sample) -> Sample:
    if delivered.model_labelled and not known.model_labelled:
        return known
    return replace(
        known,
        model_labelled=delivered.model_labelled,
        label=delivered.label,
        boxes=delivered.boxes,
        slices=delivered.slices or known.slices,
        **{
            name: getattr(delivered, name)
            for name in ("clean_source", "clean_sha256", "shift_x", "shift_y", "fingerprint")
            if delivered.clean_sha256 != known.clean_sha256
        },
    )


def _label_archive(delivery: Delivery) -> bytes:
    """The label files as they came, for an auditor. The same files always give the same bytes."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name in sorted(delivery.label_files):
            archive.writestr(ZipInfo(name), delivery.files[name].read_bytes(), ZIP_DEFLATED)
    return content.getvalue()


def _checked_content(delivery: Delivery, name: str, sha256: str) -> bytes:
    if digest(content := delivery.files[name].read_bytes()) != sha256:
        raise DataError(f"{delivery.files[name]} changed while it was being ingested. Let the copy finish first.")
    return content


def _additions(
    delivery: Delivery, delivered: Sequence[Sample], wanted: dict[str, str]
) -> dict[str, Callable[[], bytes]]:
    sources = {sample.sha256: sample.source for sample in delivered}
    sources |= {sample.clean_sha256: sample.clean_source for sample in delivered}
    return {
        name: partial(_checked_content, delivery, sources[sha], sha) for name, sha in wanted.items() if sha in sources
    }


def ingest(
    workspace: Workspace,
    family: Family,
    path: Path,
    batch: str | None = None,
    split: str | None = None,
    *,
    readmit: bool = False,
) -> Ingested:
    """A refused delivery, or one with nothing new, leaves the workspace as it was."""
    if batch is not None and not BATCH_NAME.fullmatch(batch):
        raise UsageError(f"The batch name {batch!r} should be up to 80 letters, digits, spaces, dots and dashes.")
    if split is not None and split.casefold() not in SPLIT_NAMES:
        raise UsageError(f"--split: {unknown('split', split, SPLITS)}")
    workspace.pull()
    params = load_params(workspace.root)
    checked = validate(family, path, params.intake)
    report = checked.report
    if report.refusal:
        return Ingested(report=report)

    with workspace.working():
        catch_up(workspace)
        before = current_samples(workspace, family.name)
        batch = batch or _free_name(checked.delivery.root.name, {sample.batch.casefold() for sample in before})
        given = SPLIT_NAMES[split.casefold()] if split else ""
        delivered = [replace(sample, batch=batch, split=given or sample.split) for sample in checked.samples]
        delivered = mark_model_labelled(workspace, family, delivered)
        if unconfirmed := sum(sample.model_labelled for sample in delivered):
            report.notes.append(f"{unconfirmed} came back as a model labelled them. Unconfirmed, they can only train.")
        original = {sample.sha256: sample for sample in before}
        known = dict(original)
        for sample in {sample.sha256: sample for sample in delivered if sample.sha256 in known}.values():
            old = known[sample.sha256]
            if old.withdrawn and not readmit:
                report.notes.append(
                    f"{sample.source} was withdrawn ({old.withdrawn}), and stays out without --readmit."
                )
                continue
            if sample.split and sample.split != old.split:
                report.notes.append(f"{sample.source} was given for {sample.split}, but is already in {old.split}.")
            known[sample.sha256] = replace(_corrected(old, sample), withdrawn="", erased=False)
        new = [sample for sample in delivered if sample.sha256 not in known]
        relabelled = sum(known[sha] != sample for sha, sample in original.items())
        added = len({sample.sha256 for sample in new})
        unchanged = len({sample.sha256 for sample in delivered}) - added - relabelled
        if not added and not relabelled:
            return Ingested(report=report, unchanged=unchanged)

        grouped, settled = assign_groups(list(known.values()), new)
        placed, notes = assign_splits(grouped, settled, family.labels, params.general.seed)
        once: dict[str, Sample] = {}
        for sample in placed:
            once.setdefault(sample.sha256, sample)
        after = list(once.values())
        held = [sample for sample in after if sample.split == HELD and sample.sha256 not in known]
        report.notes += notes + [f"{sample.source} would join two splits, so nothing will use it." for sample in held]
        report.drift = drift_from_champion(workspace, family, new)

        additions = _additions(checked.delivery, delivered, files_of(after))
        if checked.delivery.label_files:
            labels = _label_archive(checked.delivery)
            additions[f"batches/{batch}/labels-{digest(labels)[:24]}.zip"] = lambda: labels
        change = publish(
            workspace,
            family.name,
            before,
            after,
            additions,
            action="ingest",
            summary=f"ingest {batch}, {added} new and {relabelled} changed",
            batch=batch,
            changed=added + relabelled,
            report=workspace.store.put(report.in_brief().model_dump_json().encode()),
        ).record
    return Ingested(
        report=report,
        batch=batch,
        added=added,
        relabelled=relabelled,
        unchanged=unchanged,
        splits=change.counts,
        data_version=change.data_version,
    )
