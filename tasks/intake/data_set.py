"""A family's data as the ledger says it stands, and the one way to change it.

The ledger's entry is what makes a change count. Until that is written, a journal lets the next command undo it.
"""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tasks.errors import ServiceError
from tasks.intake.manifest import (
    MANIFEST,
    POSITIONS,
    decode_manifest,
    encode_manifest,
    encode_positions,
    in_split,
    split_digest,
)
from tasks.intake.samples import SPLITS, Sample
from tasks.progress import each
from tasks.promotion.history import History
from tasks.promotion.ledger import Entries, Entry, Ledger
from tasks.promotion.records import DataChange
from tasks.stages.plan import flags_by_family, refresh_generated
from tasks.store import digest, write_whole
from tasks.versioning import cache, repository
from tasks.workspace import GRAPH, POINTER, RUN, TUNED, Workspace

JOURNAL = "changing.json"
REMOVED = "removed"
_decoded = lru_cache(maxsize=1)(decode_manifest)


def samples_of(workspace: Workspace, data: DataChange) -> list[Sample]:
    return list(_decoded(workspace.store.get(data.manifest), workspace.store.get(data.positions)))


def learnt_from(workspace: Workspace, data: DataChange) -> list[Sample]:
    samples = samples_of(workspace, data)
    return in_split(samples, "train") + in_split(samples, "val")


def current_samples(workspace: Workspace, family: str) -> list[Sample]:
    data = History.of(workspace)[family].data
    return samples_of(workspace, data[-1].record) if data else []


def files_of(samples: Sequence[Sample]) -> dict[str, str]:
    """The digest of each photo that belongs in the data folder, by its name there."""
    return {name: sha for sample in samples if not sample.withdrawn for sha, name in sample.files.items()}


def settle(workspace: Workspace) -> None:
    """Finish or undo a change that was interrupted. The caller holds the workspace's lock."""
    journal_file, removed = workspace.state / JOURNAL, workspace.state / REMOVED
    if not journal_file.exists():
        return
    journal = json.loads(journal_file.read_bytes())
    family, folder = journal["family"], workspace.data(journal["family"])
    data = History.of(workspace)[family].data[: journal["versions"] + 1]
    # In a team, the entry that came next may be a teammate's.
    if len(data) > journal["versions"] and journal.get("manifest") in (None, data[-1].record.manifest):
        refresh_generated(workspace, {} if family in flags_by_family(workspace) else {family: {}})
        Ledger(workspace).commit_head(f"{family}: {data[-1].record.summary}", POINTER, GRAPH, RUN, TUNED)
    else:
        data = data[: journal["versions"]]
        for name in (*journal["added"], MANIFEST, POSITIONS):
            (folder / name).unlink(missing_ok=True)
        if removed.exists():
            shutil.copytree(removed, folder, dirs_exist_ok=True)
        for name, stored in (
            ((MANIFEST, data[-1].record.manifest), (POSITIONS, data[-1].record.positions)) if data else ()
        ):
            write_whole(folder / name, workspace.store.get(stored))
        if journal["pointer"]:
            write_whole(workspace.root / POINTER, journal["pointer"].encode())
        else:
            (workspace.root / POINTER).unlink(missing_ok=True)
    shutil.rmtree(removed, ignore_errors=True)
    journal_file.unlink()


def publish(
    workspace: Workspace,
    family: str,
    before: Sequence[Sample],
    after: Sequence[Sample],
    additions: Mapping[str, Callable[[], bytes]],
    **said: Any,
) -> Entry[DataChange]:
    """Make `after` the family's data. `additions` gives each new file's content; `said` goes into the entry."""
    folder, pointer, ledger = workspace.data(family), workspace.root / POINTER, Ledger(workspace)
    history, manifest, positions = History(ledger.entries()), encode_manifest(after), encode_positions(after)
    versions, changes = len(history[family].data), history.recorded(DataChange)
    added = [name for name in additions if not (folder / name).exists()]
    gone = files_of(before).keys() - files_of(after).keys()
    journal = {"family": family, "versions": versions, "added": added, "manifest": digest(manifest)}
    journal["pointer"] = pointer.read_text() if pointer.exists() else ""
    write_whole(workspace.state / JOURNAL, json.dumps(journal).encode())
    try:
        batches = {(folder / name).parent for name in (*added, *gone)}
        for batch in batches:
            batch.mkdir(parents=True, exist_ok=True)
        sum(each("Copying photos", lambda name: (folder / name).write_bytes(additions[name]()), added))
        for name in (name for name in gone if (folder / name).exists()):
            (workspace.state / REMOVED / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / name, workspace.state / REMOVED / name)
        write_whole(folder / MANIFEST, manifest)
        write_whole(folder / POSITIONS, positions)
        changed = [*sorted(batches), folder / MANIFEST, folder / POSITIONS] if versions else []
        change = DataChange(
            manifest=workspace.store.put(manifest),
            positions=workspace.store.put(positions),
            data_version=repository.add_data(workspace, changed),
            splits={split: split_digest(after, split) for split in SPLITS},
            counts=dict.fromkeys(SPLITS, 0) | Counter(sample.split for sample in after if sample.in_use),
            **said,
        )
        cache.send_folder(workspace, change.data_version, changes[-1].record.data_version if changes else "")

        def unless_overtaken(entries: Entries) -> DataChange:
            if len(History(entries).recorded(DataChange)) != len(changes):
                raise ServiceError("The workspace's lock was lost, and a teammate changed the data. Run this again.")
            return change

        return ledger.append(family, unless_overtaken)
    finally:
        settle(workspace)
