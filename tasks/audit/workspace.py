"""Checks a workspace against its ledger."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tasks.audit.chain import Audit, replay
from tasks.errors import Refused
from tasks.intake.data_set import files_of, samples_of
from tasks.intake.manifest import MANIFEST
from tasks.progress import each
from tasks.promotion.history import FamilyHistory
from tasks.promotion.ledger import Entries, Ledger
from tasks.registry.mirror import mirror_faults
from tasks.store import Store, digest
from tasks.team.shelf import RemoteShelf
from tasks.versioning import cache
from tasks.workspace import HEAD, Workspace


def _head_faults(heads: list[str], entries: Entries) -> Iterator[str]:
    """Every head that was ever committed must be in the chain, so that winding the file back hides nothing."""
    known = {f"{entry.number} {entry.hash}" for entry in entries}
    for head in sorted(set(heads) - known):
        yield f"Git's history of {HEAD} names entry {head.split()[0]}, which the ledger lacks or holds in another form."


def _refusal(what: str, check: Callable[[str], object], name: str) -> Iterator[str]:
    try:
        check(name)
    except Refused as error:
        yield f"{what}: {error}"


def _stored_faults(store: Store, history: FamilyHistory) -> Iterator[str]:
    for entry in history.data:
        for name in filter(None, (entry.record.manifest, entry.record.positions, entry.record.report)):
            yield from _refusal(f"The {history.name} data of entry {entry.number}", store.get, name)
    for number, version in history.versions.items():
        yield from _refusal(f"{history.name} {number}", store.model, version.model.model_sha256)
        for gate in version.gates:
            yield from _refusal(f"The scores of {history.name} {number}", store.get, gate.record.rows)
        for graph in filter(None, {gate.record.graph for gate in version.gates}):
            yield from _refusal(f"The ONNX graph of {history.name} {number}", store.get, graph)


def _photo_faults(workspace: Workspace, history: FamilyHistory) -> tuple[int, list[str]]:
    """Hashes the bytes itself: DVC misses an edit that keeps a file's size and time. A team's are the remote's."""
    data, folder = history.data[-1].record, workspace.data(history.name)
    samples = samples_of(workspace, data)
    files = files_of(samples) | {MANIFEST: data.manifest}
    sources = {name: f" ({sample.source})" for sample in samples for name in sample.files.values()}

    shared = cache.cached_files(workspace, data.data_version) if workspace.team else {}

    def fault(name: str) -> str | None:
        path = folder / name
        if workspace.team:
            content = workspace.shelf.read(shared[key]) if (key := f"{history.name}/{name}") in shared else None
        else:
            content = path.read_bytes() if path.is_file() else None
        state = "is missing" if content is None else "was altered" if digest(content) != files[name] else None
        return state and f"{path.relative_to(workspace.root)}{sources.get(name, '')} {state}."

    return len(files) - 1, list(filter(None, each(f"{history.name}: hashing photos", fault, list(files))))


def verify(workspace: Workspace, head: str | None = None) -> Audit:
    if workspace.team:
        workspace.git.fetch()
    # Git first: a head that is committed meanwhile is then in the ledger.
    heads = workspace.git.lines_ever_added(HEAD, shared=bool(workspace.team))
    entries = Ledger(workspace).unchecked()
    history, audit = replay(entries, head)
    audit.faults += _head_faults(heads, entries)
    audit.checked |= {"models": sum(len(family.versions) for family in history.families.values()), "photos": 0}
    for family in history.families.values():
        # This clone's copies would hide a change to the team's.
        with tempfile.TemporaryDirectory() as scratch:
            fresh = Store(Path(scratch, ".linewarden/store"), RemoteShelf(workspace.root, Path(scratch)))
            audit.faults += _stored_faults(fresh if workspace.team else workspace.store, family)
        # A manifest that cannot be trusted has just been reported.
        with suppress(Refused, IndexError):
            count, faults = _photo_faults(workspace, family)
            audit.checked["photos"] += count
            audit.faults += faults
    audit.faults += mirror_faults(workspace, history)
    audit.verdict = "faulty" if audit.faults else "consistent"
    return audit
