"""Takes photos out of the data. History keeps them, unless they are erased."""

from collections.abc import Sequence
from dataclasses import replace

from tasks.errors import ServiceError, UsageError
from tasks.family import Family
from tasks.intake.data_set import current_samples, publish
from tasks.intake.erasure import follow_erasures
from tasks.intake.manifest import encode_manifest, matching
from tasks.intake.redaction import redact_archives
from tasks.intake.samples import Sample
from tasks.lineage.forward import photo_key
from tasks.promotion.history import History
from tasks.promotion.ledger import Entry
from tasks.promotion.records import DataChange
from tasks.team.catching_up import catch_up
from tasks.workspace import Workspace


def withdraw(
    workspace: Workspace, family: Family, targets: Sequence[str], reason: str, *, erase: bool = False
) -> Entry[DataChange]:
    """`targets` are files, digests or batches."""
    if not reason.strip():
        raise UsageError("A withdrawal needs a reason.")
    with workspace.working():
        catch_up(workspace)
        before = current_samples(workspace, family.name)
        manifest = encode_manifest(before)
        chosen: dict[str, Sample] = {}
        for target in targets:
            if not (found := matching(manifest, photo_key(target))):
                raise UsageError(f"{target} is no photo, digest or batch in the {family.name} data.")
            chosen |= {sample.sha256: sample for sample in found if erase or not sample.withdrawn}
        if not chosen:
            raise UsageError("All of that is withdrawn already.")
        after = [
            replace(s, withdrawn=reason.strip(), erased=erase, position=None if erase else s.position)
            if s.sha256 in chosen
            else s
            for s in before
        ]
        action = "erase" if erase else "withdraw"
        erased = [sample for sample in after if erase and sample.sha256 in chosen]
        entry = publish(
            workspace,
            family.name,
            before,
            after,
            *redact_archives(workspace.data(family.name), erased),
            action=action,
            summary=f"{action} {len(chosen)}",
            reason=reason.strip(),
            photos=tuple(chosen),
        )
        try:
            follow_erasures(workspace)
        except (ServiceError, OSError) as error:
            raise ServiceError(
                f"The photos are withdrawn, but some copies remain. Run this again to destroy them. {error}"
            ) from error
    return entry


def families_holding(workspace: Workspace, photos: Sequence[str]) -> list[str]:
    """The families whose data still has any of these photos, which an erasure from another family leaves."""
    return [
        family.name
        for family in History.of(workspace).families.values()
        if family.data
        and any(not s.withdrawn for s in matching(workspace.store.get(family.data[-1].record.manifest), *photos))
    ]
