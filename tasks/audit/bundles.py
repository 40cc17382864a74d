"""One archive with all the evidence on a version, which can be checked with no workspace and no network.

The ledger's last entry in it names the digest of a listing of every other file, so the chain covers them all.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, cast
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from pydantic import TypeAdapter

from models.folders import CARD, WEIGHTS, combined_digest
from tasks.audit.chain import Audit, replay
from tasks.core.documents import DocumentError, read_text
from tasks.core.errors import Refused, UsageError
from tasks.core.progress import bar
from tasks.core.store import aside, digest
from tasks.core.workspace import Workspace
from tasks.datasets.restoring import photo_reader
from tasks.datasets.versions import samples_of
from tasks.domain.samples import files_of
from tasks.ledger.chain import Entries, Entry, Ledger
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import Bundling, Record, suite_files
from tasks.promotion import signatures

LEDGER = "ledger.jsonl"
LISTING = "files.json"
MOST_LEDGER_BYTES = 2**29
Reader = Callable[[], bytes | None]
"""Gives nothing for a photo that was erased."""


def _evidence(history: ModelHistory, version: Version) -> dict[str, str]:
    """The digests of a version's manifests, validations and score rows, by their names in a bundle."""
    entries = {version.record.data_entry, *(gate.record.data_entry for gate in version.gates)}
    manifests = {f"manifests/entry-{number}.parquet": history.data_at(number).manifest for number in sorted(entries)}
    checked = [entry.record for entry in history.data if entry.number <= version.record.data_entry]
    stored = [*(name for record in checked for name in suite_files(record)), *suite_files(version.record)]
    suites = {f"gx/{name}.json": name for name in stored}
    return manifests | suites | {f"scores/entry-{gate.number}.json": gate.record.rows for gate in version.gates}


def _contents(workspace: Workspace, model_name: str, number: int, photos: bool, positions: bool) -> dict[str, Reader]:
    history = History.of(workspace)[model_name]
    store = workspace.store
    version = history.version(number)
    weights = store.model(version.record.model_sha256)
    files: dict[str, Reader] = {f"model/{name}": (weights / name).read_bytes for name in (CARD, WEIGHTS)}
    files |= {name: partial(store.get, stored) for name, stored in _evidence(history, version).items()}
    for data in map(history.data_at, {version.record.data_entry, *(gate.record.data_entry for gate in version.gates)}):
        if positions:
            files[f"positions/{data.positions}.parquet"] = partial(store.get, data.positions)
        if photos:
            read = photo_reader(workspace, model_name, data)
            files |= {f"photos/{name}": partial(read, name) for name in sorted(files_of(samples_of(workspace, data)))}
    return files


def export_bundle(
    workspace: Workspace, model_name: str, number: int, out: Path, report: bytes, *, photos: bool, positions: bool
) -> Entry[Bundling]:
    """Write a version's evidence and this `report` page into the archive `out`, and return the ledger's entry for it.

    Erased photos are left out. After a failure `out` is as it was.
    """
    files = _contents(workspace, model_name, number, photos, positions)
    ledger = Ledger(workspace)
    unfinished = aside(out)
    try:
        with ZipFile(unfinished, "w", ZIP_DEFLATED, compresslevel=1) as archive, bar("Bundling") as advance:
            archive.writestr("report.html", report)
            digests = {"report.html": digest(report)}
            for done, (name, read) in enumerate(files.items(), 1):
                content = read()
                if content is not None:
                    archive.writestr(name, content)
                    digests[name] = digest(content)
                advance(done, len(files))
            listing = json.dumps(digests, indent=1).encode()
            archive.writestr(LISTING, listing)
            entry = ledger.append(model_name, lambda _: Bundling(version=number, listing=digest(listing)))
            archive.writestr(LEDGER, "".join(json.dumps(asdict(e)) + "\n" for e in ledger.entries()[: entry.number]))
        unfinished.replace(out)
    finally:
        unfinished.unlink(missing_ok=True)
    ledger.commit_head(f"Bundle {model_name} {number}")
    return entry


def _member_digest(archive: ZipFile, file: ZipInfo) -> str:
    with archive.open(file) as content:
        return hashlib.file_digest(cast(Any, content), "sha256").hexdigest()


def _read(path: Path) -> tuple[Entries, dict[str, str], dict[str, str]]:
    """A bundle's ledger, the digests that its listing claims, and those that its files have."""
    try:
        with ZipFile(path) as archive:
            if len(set(archive.namelist())) < len(archive.namelist()):
                raise ValueError("it holds two files of one name")
            if max(archive.getinfo(name).file_size for name in (LEDGER, LISTING)) > MOST_LEDGER_BYTES:
                raise ValueError("its ledger or listing is larger than the limit of 512 MiB")
            entries = list(map(TypeAdapter(Entry[Record]).validate_json, archive.read(LEDGER).splitlines()))
            claimed = TypeAdapter(dict[str, str]).validate_json(archive.read(LISTING))
            files = [file for file in archive.infolist() if file.filename != LEDGER and not file.is_dir()]
            return entries, claimed, {file.filename: _member_digest(archive, file) for file in files}
    except (BadZipFile, KeyError, ValueError, zlib.error, EOFError) as error:
        raise Refused(f"{path} is damaged, or is no audit bundle: {str(error).splitlines()[0]}") from error


def _trusted(signers: Path) -> dict[str, list[str]]:
    """Lines of `EMAIL TYPE KEY`, as in git's allowed-signers file."""
    try:
        lines = [line.split() for line in read_text(signers).splitlines() if line.strip() and line[0] != "#"]
    except DocumentError as error:
        raise UsageError(f"{signers}: {error}") from error
    keys: dict[str, list[str]] = {}
    for names, *words in lines:
        start = next((i for i, word in enumerate(words) if word.startswith(("ssh-", "ecdsa-", "sk-"))), None)
        if start is None:
            raise UsageError(f"{signers}: the line of {names} should read `EMAIL TYPE KEY`.")
        for name in names.casefold().split(","):
            keys.setdefault(name, []).append(" ".join(words[start : start + 2]))
    return keys


def _file_faults(
    history: ModelHistory, version: Version, claimed: dict[str, str], found: dict[str, str]
) -> Iterator[str]:
    wanted = claimed | _evidence(history, version)
    for name in sorted(wanted.keys() | found.keys()):
        if wanted.get(name) != found.get(name):
            yield f"{name} {'is missing' if name not in found else 'was edited' if name in wanted else 'was added'}."
    if combined_digest(*(found.get(f"model/{name}", "") for name in (CARD, WEIGHTS))) != version.record.model_sha256:
        yield f"The model is not the one that was registered as {history.name} {version.record.version}."


def verify_bundle(path: Path, head: str | None = None, signers: Path | None = None) -> Audit:
    """Check a bundle with no workspace, and return the audit.

    A file that is no bundle raises Refused. `head` and `signers` must come by another way than the bundle, and with
    both its origin can be proven.
    """
    entries, claimed, found = _read(path)
    history, audit = replay(entries, head)
    last = entries[-1] if entries and not audit.faults else None
    if last and isinstance(last.record, Bundling):
        version = history[last.family].version(last.record.version)
        audit.faults += _file_faults(history[last.family], version, claimed | {LISTING: last.record.listing}, found)
        audit.checked["files"] = len(found)
        trusted = _trusted(signers) if signers else None
        for entry in version.decisions if trusted is not None else ():
            keys = (trusted or {}).get(entry.actor, [])
            if not signatures.is_signed(entry.signed_message(entries[0]), entry.signature, keys):
                audit.faults.append(f"Entry {entry.number} is not signed by a key that --signers gives {entry.actor}.")
        vouched = next((entry.number for entry in entries if head and entry.hash == head.split()[-1]), 0)
        proven = bool(signers and version.decisions and vouched >= version.decisions[-1].number)
        if head and 0 < vouched < last.number:
            audit.notes.append(f"--head vouches for entries up to {vouched}: not for later ones, nor for report.html.")
        audit.verdict = "origin proven" if proven else "consistent, origin unchecked"
    elif not audit.faults:
        audit.faults.append("The ledger does not end with the entry that describes this bundle.")
    audit.verdict = "faulty" if audit.faults else audit.verdict
    return audit
