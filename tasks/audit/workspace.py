"""Checks a workspace against its ledger."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tasks.audit.chain import Audit, replay
from tasks.audit.commits import check_commits
from tasks.core.errors import Refused
from tasks.core.progress import each
from tasks.core.store import Store, digest
from tasks.core.workspace import HEAD, POINTER, Workspace
from tasks.datasets.checkout import photos_of
from tasks.datasets.unchecked import require_checked
from tasks.datasets.versions import JOURNAL, samples_of
from tasks.domain.samples import files_of
from tasks.formats.manifest import MANIFEST
from tasks.ledger.chain import Ledger
from tasks.ledger.history import History, ModelHistory
from tasks.ledger.records import suite_files
from tasks.registry.mirror import mirror_faults
from tasks.versioning import cache, repository
from tasks.versioning.git import Git


def _refusal(what: str, check: Callable[[str], object], name: str) -> Iterator[str]:
    try:
        check(name)
    except Refused as error:
        yield f"{what}: {error}"


def _stored_faults(store: Store, history: ModelHistory) -> Iterator[str]:
    for entry in history.data:
        data = history.data_at(entry.number)
        for name in filter(None, (data.manifest, data.positions, data.report, *suite_files(data))):
            yield from _refusal(f"The {history.name} data of entry {entry.number}", store.get, name)
    for number, version in history.versions.items():
        yield from _refusal(f"{history.name} {number}", store.model, version.record.model_sha256)
        plots = version.record.tuning.plots.values() if version.record.tuning else ()
        for name in (*suite_files(version.record), *plots):
            yield from _refusal(f"The records of {history.name} {number}", store.get, name)
        for gate in version.gates:
            rival = gate.record.comparison
            for rows in (gate.record.rows, rival.rows) if rival else (gate.record.rows,):
                yield from _refusal(f"The scores of {history.name} {number}", store.get, rows)
        for graph in filter(None, {gate.record.graph for gate in version.gates}):
            yield from _refusal(f"The ONNX graph of {history.name} {number}", store.get, graph)


def _version_faults(workspace: Workspace, history: ModelHistory, version: str) -> Iterator[str]:
    """A backup and a clone get only what DVC's version lists, so it must list all that the manifest does."""
    listed = cache.listing(workspace, version)
    photos = photos_of(workspace, history.data[-1].record)
    unlisted = [name for name in photos if f"{history.name}/{name}" not in listed]
    if unlisted:
        yield (
            f"The data version {version} lacks {len(unlisted)} {history.name} photos that the ledger names, such as "
            f"{unlisted[0]}. Ingesting their delivery again mends that."
        )
    try:
        require_checked(workspace, history)
    except Refused as error:
        yield str(error)


def _photo_faults(workspace: Workspace, history: ModelHistory, version: str) -> tuple[int, list[str]]:
    """Hashes the bytes itself: DVC misses an edit that keeps a file's size and time. A team's are the remote's."""
    data = history.data[-1].record
    folder = workspace.data(history.name)
    samples = samples_of(workspace, data)
    files = files_of(samples) | {MANIFEST: data.manifest}
    sources = {name: f" ({sample.source})" for sample in samples for name in sample.files.values()}

    shared = cache.cached_files(workspace, version) if workspace.backend.is_shared else {}

    def fault(name: str) -> str | None:
        path = folder / name
        if workspace.backend.is_shared:
            key = f"{history.name}/{name}"
            content = workspace.remote_store.read(shared[key]) if key in shared else None
        else:
            content = path.read_bytes() if path.is_file() else None
        state = "is missing" if content is None else "was altered" if digest(content) != files[name] else None
        return state and f"{path.relative_to(workspace.root)}{sources.get(name, '')} {state}."

    return len(files) - 1, list(filter(None, each(f"{history.name}: hashing photos", fault, list(files))))


def _check_files(workspace: Workspace, history: History, audit: Audit) -> None:
    version = history.data_version
    is_changing = (workspace.state / JOURNAL).exists()
    if version and not workspace.backend.is_shared and not is_changing and not repository.points_at(workspace, version):
        audit.faults.append(f"{POINTER} does not name the ledger's data version. The next ingest or retrain mends it.")
    for model_history in history.models.values():
        # This clone's copies would hide a change to the team's.
        with tempfile.TemporaryDirectory() as scratch:
            shared = Store(Path(scratch, ".linewarden/store"), workspace.backend.remote(Path(scratch)))
            audit.faults += _stored_faults(shared if workspace.backend.is_shared else workspace.store, model_history)
        if not model_history.data:
            continue
        try:
            count, faults = _photo_faults(workspace, model_history, version)
            audit.checked["photos"] += count
            audit.faults += [*faults, *_version_faults(workspace, model_history, version)]
        except Refused as error:
            audit.faults.append(f"The {model_history.name} photos could not be checked: {error}")


def verify(workspace: Workspace, head: str | None = None) -> Audit:
    """Check all that the ledger names, and write nothing. A failure of git or of a server is a ServiceError."""
    Ledger(workspace).require_present()
    workspace.backend.fetch()
    # Git first: a head that is committed meanwhile is then in the ledger.
    heads = Git(workspace.root).lines_ever_added(HEAD)
    if (workspace.root / HEAD).exists():
        uncommitted = (workspace.root / HEAD).read_text(errors="replace").strip()
        heads |= {uncommitted: "HEAD"} if heads and uncommitted not in heads else {}
    history, audit = replay(Ledger(workspace).unchecked(), head)
    check_commits(workspace, history, heads, audit)
    audit.checked |= {
        "models": sum(len(model_history.versions) for model_history in history.models.values()),
        "photos": 0,
    }
    _check_files(workspace, history, audit)
    audit.faults += mirror_faults(workspace, history)
    audit.verdict = "faulty" if audit.faults else "consistent"
    return audit
