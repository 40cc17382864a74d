"""Destroys what a workspace keeps of erased photos: their copies, their pixels in other files, and their positions."""

import shutil
from collections.abc import Sequence
from pathlib import PurePosixPath

from tasks.core.errors import Refused
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.datasets.redaction import redacted
from tasks.datasets.versions import samples_of
from tasks.domain.samples import NAME_DIGITS, Sample
from tasks.formats.label_archives import is_label_archive
from tasks.formats.manifest import POSITIONS, located
from tasks.ledger.chain import Entry
from tasks.ledger.history import History
from tasks.ledger.records import DataChange
from tasks.versioning import cache

FOLLOWED = "erasures"
"""A file in the workspace's state, with the number of the last erasure that was carried out here to its end."""


def _erase_stored_positions(workspace: Workspace, history: History, model_name: str, erased: set[str]) -> None:
    in_use = {other.data_at(entry.number).positions for other in history.models.values() for entry in other.data}
    for name in {entry.record.positions for entry in history[model_name].data} - in_use:
        try:
            reveals = bool(erased & located(workspace.store.get(name)))
        except Refused:
            # It is gone or damaged here, but the team's storage may keep an older version of it.
            reveals = True
        if reveals:
            workspace.store.erase(name)


def _erase_cached(workspace: Workspace, history: History, model_name: str, erased: Sequence[Sample]) -> None:
    """What today's data holds stays: the partner of a pair that stays, or a photo that another family has too."""
    versions = [entry.record.data_version for entry in history.recorded(DataChange)]
    current = set(cache.listing(workspace, versions[-1]).values())
    old_files = {
        md5: name
        for version in {*versions, *cache.cached_folders(workspace)}
        for name, md5 in cache.listing(workspace, version).items()
        if md5 not in current
    }
    stems = {sha[:NAME_DIGITS] for sample in erased for sha in sample.files}

    def reveals(md5: str, name: str) -> bool:
        if name == f"{model_name}/{POSITIONS}":
            content = cache.read(workspace, md5)
            return not content or bool({sample.sha256 for sample in erased} & located(content))
        if name.startswith(f"{model_name}/") and is_label_archive(name):
            content = cache.read(workspace, md5)
            return not content or redacted(content, erased) is not None
        return PurePosixPath(name).stem in stems

    doomed = {md5 for md5, name in old_files.items() if reveals(md5, name)}
    cache.forget(workspace, doomed | cache.derived_pictures(workspace, model_name))


def _erase_copies(workspace: Workspace, history: History, erasure: Entry[DataChange]) -> None:
    model_name = erasure.family
    named = set(erasure.record.photos)
    # A photo may have been readmitted since.
    erased = [s for s in samples_of(workspace, history[model_name].data[-1].record) if s.sha256 in named and s.erased]
    _erase_stored_positions(workspace, history, model_name, {sample.sha256 for sample in erased})
    _erase_cached(workspace, history, model_name, erased)
    stages = workspace.root / "stages" / model_name
    for made in (*stages.glob("*.pack"), *stages.glob("*/*.png")):
        made.unlink()
    previews = [workspace.state / "previews" / sample.sha256 for sample in erased]
    workspace.remote_store.drop(previews)
    for folder in (workspace.state / "trials", workspace.state / "reports", workspace.features, *previews):
        if folder.exists():
            shutil.rmtree(folder)


def follow_erasures(workspace: Workspace) -> None:
    """Carry out each erasure in the ledger that this workspace has not, on this host and on the servers.

    So each clone of a team follows in its turn, and an erasure that was cut off is finished. The caller holds the lock.
    """
    history = History.of(workspace)
    followed = workspace.state / FOLLOWED
    last = int(followed.read_bytes()) if followed.exists() else 0
    for entry in history.recorded(DataChange):
        if entry.record.action == "erase" and entry.number > last:
            _erase_copies(workspace, history, entry)
            write_whole(followed, b"%d" % entry.number)
