"""Destroys the copies that a workspace made of erased photos: cached, packed, or drawn on a sheet."""

import shutil

from tasks.intake.data_set import current_samples, files_of, samples_of
from tasks.promotion.history import History
from tasks.promotion.ledger import Entry
from tasks.promotion.records import DataChange
from tasks.versioning import cache
from tasks.workspace import Workspace


def erase_copies(workspace: Workspace, erasure: Entry[DataChange]) -> None:
    """On this host and on the servers. It can be repeated, so each clone of a team follows in its turn."""
    from tasks.registry.runs import erase_pictures

    family, named = erasure.family, set(erasure.record.photos)
    photos = {sha for s in samples_of(workspace, erasure.record) if s.sha256 in named for sha in s.files}
    # A clean photo may be the partner of a pair that stays, and a photo may have been readmitted since.
    photos -= set(files_of(current_samples(workspace, family)).values())
    versions = [entry.record.data_version for entry in History.of(workspace)[family].data]
    cache.forget(workspace, photos, family, versions)
    stages = workspace.root / "stages" / family
    for made in (*stages.glob("*.pack"), *stages.glob("*/*.png")):
        made.unlink()
    previews = [workspace.state / "previews" / photo for photo in photos]
    workspace.shelf.drop(file for folder in previews for file in workspace.shelf.listed(folder))
    for folder in (workspace.state / "trials", workspace.state / "reports", *previews):
        shutil.rmtree(folder, ignore_errors=True)
    erase_pictures(workspace, family, erasure.time)
