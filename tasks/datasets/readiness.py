"""Before a retrain: the data folder is what the ledger says, and there is enough to learn from."""

import os
import shutil
from datetime import datetime

from tasks.core.errors import DataError
from tasks.core.progress import say, warn
from tasks.core.store import value_digest
from tasks.core.workspace import Workspace
from tasks.datasets.expectations.project import commit_suites
from tasks.datasets.grouping.groups import count_moved, regroup
from tasks.datasets.ingest import ingest
from tasks.datasets.splits import carve_validation
from tasks.datasets.versions import current_samples, publish, samples_of
from tasks.domain.samples import SPLITS, files_of
from tasks.formats.label_archives import is_label_archive
from tasks.formats.manifest import MANIFEST, POSITIONS
from tasks.ledger.history import History
from tasks.ledger.records import DataChange, SuiteRun
from tasks.settings.models import Model
from tasks.settings.suites import dataset_suite, in_force


def _current_data(workspace: Workspace, model: Model) -> DataChange:
    return History.of(workspace)[model.name].data[-1].record


def _raise(error: OSError) -> None:
    """Left alone, `os.walk` takes a folder that it cannot read for an empty one."""
    raise error


def _take_in_strays(workspace: Workspace, model: Model) -> None:
    """Files put into the data folder by hand become a delivery in the inbox, and are validated like any other."""
    folder = workspace.data(model.name)
    expected = files_of(current_samples(workspace, model.name)).keys() | {MANIFEST, POSITIONS}
    present = {
        f"{parent[len(str(folder)) + 1 :]}/{name}".replace(os.sep, "/").lstrip("/")
        for parent, _, names in os.walk(folder, onerror=_raise)
        for name in names
        if not name.startswith(".") and name not in ("Thumbs.db", "desktop.ini")
    }
    missing = sorted(expected - present)
    if missing:
        raise DataError(
            f"{len(missing)} files are missing, such as {folder / missing[0]}. `dvc checkout data.dvc` restores them. "
            "If DVC lacks them too, ingest their delivery again, or withdraw them."
        )
    strays = [name for name in present - expected if not is_label_archive(name)]
    if not strays:
        return
    delivery = workspace.root / "inbox" / model.name / f"by-hand-{datetime.now():%Y%m%d-%H%M%S}"
    for name in strays:
        (delivery / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / name, delivery / name)
    say(f"{model.name}: {len(strays)} files were put into data/ by hand. They were moved to {delivery} to be checked.")
    refusal = ingest(workspace, model, delivery).report.refusal
    if refusal:
        raise DataError(f"{delivery} was refused: {refusal}. `linewarden validate` says more. The data is as it was.")


def _regroup(workspace: Workspace, model: Model) -> None:
    """A withdrawal changes which photos form a scene, so groups may have to merge without any new photo."""
    before = current_samples(workspace, model.name)
    after = regroup(before)
    if after != before:
        summary = f"merge groups that show one asset, {count_moved(before, after)} moved"
        publish(workspace, model.name, before, after, {}, action="split", summary=summary)
        say(f"{model.name}: {summary}.")


def version_data(workspace: Workspace, model: Model, seed: int) -> None:
    """Ingest files that were put into `data/` by hand, merge groups, and make a validation split if there is none.

    Each step that changes anything makes a data version. Missing photos or refused files raise DataError.
    """
    _take_in_strays(workspace, model)
    _regroup(workspace, model)
    data = _current_data(workspace, model)
    if not data.counts["val"]:
        before = samples_of(workspace, data)
        after = carve_validation(before, model.family.labels, seed)
        moved = sum(old != new for old, new in zip(before, after, strict=True))
        if moved:
            say(f"{model.name}: there was no validation split, so {moved} training photos become one.")
            publish(workspace, model.name, before, after, {}, action="split", summary=f"set {moved} aside to validate")


def check_data(workspace: Workspace, model: Model) -> SuiteRun:
    """Check the data set against its suite, and return the record of that. A failure raises DataError.

    A data version that passed the same suite for a registered model is not checked again.
    """
    history = History.of(workspace)[model.name]
    suite = in_force(workspace.root, dataset_suite(model))
    commit_suites(workspace, model)
    for registered in (version.record for version in history.versions.values()):
        run = registered.suite_run
        if run and (registered.data_entry, run.suite_sha256) == (history.data[-1].number, value_digest(suite.content)):
            return run
    from tasks.datasets.expectations.verdicts import validate_data_set

    samples = samples_of(workspace, history.data[-1].record)
    used = [sample for sample in samples if sample.split in SPLITS and sample.in_use]
    if not used:
        raise DataError(f"{model.name} cannot be trained: none of its photos is in use.")
    refusals, warnings, evidence = validate_data_set(model.family, used, suite)
    for warning in warnings:
        warn(f"{suite.path}: {warning}.")
    if refusals:
        raise DataError(f"{model.name} cannot be trained yet: {'; '.join(refusals)}.")
    return evidence.keep(workspace)
