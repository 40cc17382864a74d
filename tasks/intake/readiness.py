"""Before a retrain: the data folder is what the ledger says, and there is enough to learn from."""

import os
import shutil
from datetime import datetime

from tasks.errors import DataError
from tasks.family import Family
from tasks.intake.data_set import current_samples, publish, samples_of
from tasks.intake.files import files_of, is_label_archive
from tasks.intake.groups import count_moved, regroup
from tasks.intake.ingest import ingest
from tasks.intake.manifest import MANIFEST, POSITIONS
from tasks.intake.splits import carve_validation
from tasks.progress import say
from tasks.promotion.history import History
from tasks.promotion.records import DataChange
from tasks.workspace import Workspace


def _standing(workspace: Workspace, family: Family) -> DataChange:
    return History.of(workspace)[family.name].data[-1].record


def _raise(error: OSError) -> None:
    """Left alone, `os.walk` takes a folder that it cannot read for an empty one."""
    raise error


def _take_in_strays(workspace: Workspace, family: Family) -> None:
    """Files put into the data folder by hand become a delivery in the inbox, and are validated like any other."""
    folder = workspace.data(family.name)
    expected = files_of(current_samples(workspace, family.name)).keys() | {MANIFEST, POSITIONS}
    present = {
        f"{parent[len(str(folder)) + 1 :]}/{name}".replace(os.sep, "/").lstrip("/")
        for parent, _, names in os.walk(folder, onerror=_raise)
        for name in names
        if not name.startswith(".") and name not in ("Thumbs.db", "desktop.ini")
    }
    if missing := sorted(expected - present):
        raise DataError(
            f"{len(missing)} files are missing, such as {folder / missing[0]}. `dvc checkout data.dvc` restores them. "
            "If DVC lacks them too, ingest their delivery again, or withdraw them."
        )
    strays = [name for name in present - expected if not is_label_archive(name)]
    if not strays:
        return
    delivery = workspace.root / "inbox" / family.name / f"by-hand-{datetime.now():%Y%m%d-%H%M%S}"
    for name in strays:
        (delivery / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / name, delivery / name)
    say(f"{family.name}: {len(strays)} files were put into data/ by hand. They were moved to {delivery} to be checked.")
    if refusal := ingest(workspace, family, delivery).report.refusal:
        raise DataError(f"{delivery} was refused: {refusal}. `linewarden validate` says more. The data is as it was.")


def _regroup(workspace: Workspace, family: Family) -> None:
    """A withdrawal changes which photos form a scene, so groups may have to merge without any new photo."""
    before = current_samples(workspace, family.name)
    after = regroup(before)
    if after != before:
        summary = f"merge groups that show one asset, {count_moved(before, after)} moved"
        publish(workspace, family.name, before, after, {}, action="split", summary=summary)
        say(f"{family.name}: {summary}.")


def version_data(workspace: Workspace, family: Family, seed: int) -> None:
    _take_in_strays(workspace, family)
    _regroup(workspace, family)
    data = _standing(workspace, family)
    if not data.counts["val"]:
        before = samples_of(workspace, data)
        after = carve_validation(before, family.labels, seed)
        if moved := sum(old != new for old, new in zip(before, after, strict=True)):
            say(f"{family.name}: there was no validation split, so {moved} training photos become one.")
            publish(workspace, family.name, before, after, {}, action="split", summary=f"set {moved} aside to validate")


def check_data(workspace: Workspace, family: Family) -> None:
    """A data version that a registered model learnt from has passed before."""
    history = History.of(workspace)[family.name]
    if any(version.model.data_entry == history.data[-1].number for version in history.versions.values()):
        return

    from tasks.intake.expectations import judge_data_set

    outcomes = judge_data_set(family, samples_of(workspace, history.data[-1].record))
    if failed := [outcome.refusal for outcome in outcomes if not outcome.passed]:
        raise DataError(f"{family.name} cannot be trained yet: {'; '.join(failed)}.")
