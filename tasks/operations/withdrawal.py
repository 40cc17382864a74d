"""Takes photos out of the data. History keeps them, unless they are erased."""

from collections.abc import Sequence
from dataclasses import replace

from tasks.core.errors import ServiceError, UsageError
from tasks.core.workspace import Workspace
from tasks.datasets.catching_up import catch_up
from tasks.datasets.erasure import follow_erasures
from tasks.datasets.redaction import redact_archives
from tasks.datasets.versions import current_samples, publish
from tasks.domain.samples import Sample
from tasks.formats.manifest import encode_manifest, matching, photo_key
from tasks.ledger.chain import Entry
from tasks.ledger.history import History
from tasks.ledger.records import DataChange
from tasks.settings.models import Model


def withdraw(
    workspace: Workspace, model: Model, targets: Sequence[str], reason: str, *, erase: bool = False
) -> Entry[DataChange]:
    """Withdraw the photos that `targets` name as files, digests or batches, and return the ledger's entry.

    With `erase` it destroys their copies too. A target that matches nothing raises UsageError, and nothing changes.
    """
    if not reason.strip():
        raise UsageError("A withdrawal needs a reason.")
    with workspace.working():
        catch_up(workspace)
        before = current_samples(workspace, model.name)
        manifest = encode_manifest(before)
        chosen: dict[str, Sample] = {}
        for target in targets:
            found = matching(manifest, photo_key(target))
            if not found:
                raise UsageError(f"{target} is no photo, digest or batch in the {model.name} data.")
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
            model.name,
            before,
            after,
            *redact_archives(workspace.data(model.name), erased),
            action=action,
            summary=f"{action} {len(chosen)}",
            reason=reason.strip(),
            photos=tuple(chosen),
        )
        try:
            follow_erasures(workspace)
            if erase:
                from tasks.registry.mirror import mirror

                mirror(workspace)
        except (ServiceError, OSError) as error:
            raise ServiceError(
                f"The photos are withdrawn, but some copies remain. Run this again to destroy them. {error}"
            ) from error
    return entry


def models_holding(workspace: Workspace, photos: Sequence[str]) -> list[str]:
    """Return the models whose data still has any of these photos. An erasure from another model leaves those."""
    return [
        model_history.name
        for model_history in History.of(workspace).models.values()
        if model_history.data
        and any(not s.withdrawn for s in matching(workspace.store.get(model_history.data[-1].record.manifest), *photos))
    ]
