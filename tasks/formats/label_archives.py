"""The archive in which a delivery's label files are kept as they came, for audits and later checks."""

import io
from collections.abc import Mapping
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from tasks.core.store import digest
from tasks.domain.samples import NAME_DIGITS


def is_label_archive(name: str) -> bool:
    """Return whether a name in a data folder is that of a delivery's label files."""
    return "batches/" in name and "/labels-" in name and name.endswith(".zip")


def label_archive_name(batch: str, archive: bytes) -> str:
    """Return where a batch's archive lies in the model's data folder."""
    return f"batches/{batch}/labels-{digest(archive)[:NAME_DIGITS]}.zip"


def pack_labels(files: Mapping[str, bytes]) -> bytes:
    """Return an archive of label files, given by their paths. The same files always give the same bytes."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name in sorted(files):
            archive.writestr(ZipInfo(name), files[name], ZIP_DEFLATED)
    return content.getvalue()


def unpack_labels(archive: bytes) -> dict[str, bytes]:
    """Return the label files of an archive, by their paths in the delivery."""
    with ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}
