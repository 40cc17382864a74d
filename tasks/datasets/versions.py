"""A model's data as the ledger has it, and the one way to make a new version of it.

A change counts once its ledger entry is written. Until then, a journal lets the next command undo it.
"""

import json
import posixpath
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from models.folders import file_digest
from tasks.core.errors import LinewardenError, ServiceError
from tasks.core.progress import each, warn
from tasks.core.store import digest, write_whole, writing_to
from tasks.core.workspace import GRAPH, POINTER, RUN, TUNED, Workspace
from tasks.datasets.checkout import restore_missing
from tasks.domain.samples import SPLITS, Sample, files_of
from tasks.formats.label_archives import is_label_archive
from tasks.formats.manifest import (
    MANIFEST,
    POSITIONS,
    decode_manifest,
    encode_manifest,
    encode_positions,
    in_split,
    split_digest,
)
from tasks.ledger.chain import Entries, Entry, Ledger
from tasks.ledger.history import History
from tasks.ledger.records import CHECKS, DataChange
from tasks.settings.plan import flags_by_model, refresh_generated
from tasks.versioning import cache, repository

JOURNAL = "changing.json"
REMOVED = "removed"
_decoded = lru_cache(maxsize=1)(decode_manifest)


def samples_of(workspace: Workspace, data: DataChange) -> list[Sample]:
    """Return all samples of a data version, the withdrawn ones too."""
    return list(_decoded(workspace.store.get(data.manifest), workspace.store.get(data.positions)))


def training_samples(workspace: Workspace, data: DataChange) -> list[Sample]:
    """Return the samples of a data version that train or tune a model: those in use in `train` and `val`."""
    samples = samples_of(workspace, data)
    return in_split(samples, "train") + in_split(samples, "val")


def current_samples(workspace: Workspace, model_name: str) -> list[Sample]:
    """Return all samples of a model's latest data version, or none if it has no data."""
    data = History.of(workspace)[model_name].data
    return samples_of(workspace, data[-1].record) if data else []


def damaged(folder: Path, photos: Mapping[str, str]) -> list[str]:
    """Return those of these photos, given as digests by name, that the folder lacks or holds with another content."""
    return [name for name, sha in photos.items() if not (folder / name).exists() or file_digest(folder / name) != sha]


def settle(workspace: Workspace) -> None:
    """Finish or undo a change that was interrupted. The caller holds the workspace's lock."""
    journal_file = workspace.state / JOURNAL
    removed = workspace.state / REMOVED
    if not journal_file.exists():
        return
    journal = json.loads(journal_file.read_bytes())
    model_name = journal["family"]
    folder = workspace.data(model_name)
    data = History.of(workspace)[model_name].data[: journal["versions"] + 1]
    # In a team, the entry that came next may be a teammate's.
    if len(data) > journal["versions"] and journal["manifest"] == data[-1].record.manifest:
        try:
            refresh_generated(workspace, {} if model_name in flags_by_model(workspace) else {model_name: {}})
        except (LinewardenError, OSError) as error:
            warn(f"The data has changed, but {RUN} is out of date until the next retrain. {error}")
        Ledger(workspace).commit_head(f"{model_name}: {data[-1].record.summary}", POINTER, GRAPH, RUN, TUNED)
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


def _batches_to_version(
    workspace: Workspace, history: History, model_name: str, photos: Mapping[str, str], touched: Collection[str]
) -> set[Path]:
    """The folders that DVC must look at: those with a changed file, or with a photo that the last version lacks.

    DVC takes such a folder as it finds it, so any file that is missing from it is put back first.
    """
    listed = cache.listing(workspace, history.data_version)
    unlisted = [name for name in photos if f"{model_name}/{name}" not in listed]
    batches = {posixpath.dirname(name) for name in (*touched, *unlisted)}
    archives = [
        name.partition("/")[2] for name in listed if name.startswith(f"{model_name}/") and is_label_archive(name)
    ]
    staying = [name for name in (*photos, *archives) if posixpath.dirname(name) in batches and name not in touched]
    restore_missing(workspace, history, model_name, staying)
    return {workspace.data(model_name) / batch for batch in batches}


def _add_version(workspace: Workspace, history: History, changed: Sequence[Path], added: Collection[str]) -> str:
    """The new version is the ledger's last one with these changes. `data.dvc` may have been wound back by git."""
    earlier = history.data_version
    if earlier:
        repository.point_at(workspace, earlier)
    version = repository.add_data(workspace, changed if earlier else [])
    new = cache.listing(workspace, version).items() - cache.listing(workspace, earlier).items()
    cache.secure(workspace, version, {*added, *(name for name, _ in new)})
    return version


def publish(
    workspace: Workspace,
    model_name: str,
    before: Sequence[Sample],
    after: Sequence[Sample],
    additions: Mapping[str, Callable[[], bytes]],
    removals: Collection[str] = (),
    **fields: Any,
) -> Entry[DataChange]:
    """Make `after` the model's data, as a new DVC version and a ledger entry with these further `fields`.

    `additions` gives the content of files by name, and those that the folder lacks or holds damaged are written.
    `removals` names files to take out besides the withdrawn photos. The caller holds the workspace's lock.
    """
    folder = workspace.data(model_name)
    pointer = workspace.root / POINTER
    ledger = Ledger(workspace)
    history = History.of(workspace)
    manifest = encode_manifest(after)
    positions = encode_positions(after)
    photos = files_of(after)
    added = damaged(folder, {name: photos[name] for name in additions if name in photos})
    added += [name for name in additions if name not in photos and not (folder / name).exists()]
    gone = (files_of(before).keys() - photos.keys()) | set(removals)
    batches = _batches_to_version(workspace, history, model_name, photos, {*added, *gone})
    journal = {
        "family": model_name,
        "versions": len(history[model_name].data),
        "added": added,
        "manifest": digest(manifest),
    }
    journal["pointer"] = pointer.read_text() if pointer.exists() else ""
    write_whole(workspace.state / JOURNAL, json.dumps(journal).encode())

    def copy(name: str) -> None:
        with writing_to(folder / name):
            (folder / name).write_bytes(additions[name]())

    try:
        for batch in batches:
            batch.mkdir(parents=True, exist_ok=True)
        list(each("Copying photos", copy, added))
        for name in (name for name in gone if (folder / name).exists()):
            (workspace.state / REMOVED / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / name, workspace.state / REMOVED / name)
        write_whole(folder / MANIFEST, manifest)
        write_whole(folder / POSITIONS, positions)
        changed = [*sorted(batches), folder / MANIFEST, folder / POSITIONS]
        written = [f"{model_name}/{name}" for name in (*added, MANIFEST, POSITIONS)]
        change = DataChange(
            manifest=workspace.store.put(manifest),
            positions=workspace.store.put(positions),
            data_version=_add_version(workspace, history, changed, written),
            splits={split: split_digest(after, split) for split in SPLITS},
            counts=dict.fromkeys(SPLITS, 0) | Counter(sample.split for sample in after if sample.in_use),
            checks=CHECKS,
            **fields,
        )

        def unless_overtaken(entries: Entries) -> DataChange:
            if len(History(entries).recorded(DataChange)) != len(history.recorded(DataChange)):
                raise ServiceError("The workspace's lock was lost, and a teammate changed the data. Run this again.")
            return change

        return ledger.append(model_name, unless_overtaken)
    finally:
        settle(workspace)
