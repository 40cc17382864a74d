"""The sheet beside proposed labels, in which a person confirms them."""

import csv
import io
import posixpath
from collections.abc import Mapping
from pathlib import Path

from tasks.core.documents import MOST_COLLECTION_BYTES, SPREADSHEET, DocumentError, read_text
from tasks.core.errors import UsageError
from tasks.core.store import write_whole
from tasks.formats.sheets import DELIMITERS, role_of
from tasks.inspection.tables import csv_text

HEADINGS = ["file", "certainty", "confirmed"]
Table = list[list[str]]


def _parse(text: str) -> tuple[str, list[str | None], Table]:
    """Return the delimiter, the columns' roles, and the rows below the header."""
    for delimiter in DELIMITERS:
        rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter))
        for number, row in enumerate(rows):
            roles = list(map(role_of, row))
            if "file" in roles and len(row) > 1:
                return delimiter, roles, rows[number + 1 :]
    raise DocumentError("it has no header row with a column named `file`")


def _updated(path: Path, certainties: Mapping[str, float]) -> bytes:
    ranked = sorted(certainties, key=lambda name: (certainties[name], name))
    cells: list[dict[str | None, object]] = [{"file": n, "certainty": round(certainties[n], 3)} for n in ranked]
    rewritten = csv_text([HEADINGS, *([row.get(role, "") for role in HEADINGS] for row in cells)]).encode("utf-8-sig")
    content = path.read_bytes() if path.exists() else b""
    if rewritten.startswith(content):
        return rewritten
    text = read_text(path, MOST_COLLECTION_BYTES, SPREADSHEET)
    delimiter, roles, rows = _parse(text)
    column = roles.index("file")
    listed = {posixpath.normpath(row[column].strip()) for row in rows if len(row) > column}
    if roles == HEADINGS and listed <= certainties.keys() and all(row[2:] == [""] for row in rows):
        return rewritten
    added = csv_text(([row.get(role, "") for role in roles] for row in cells if row["file"] not in listed), delimiter)
    if not added:
        return content
    if not text.endswith(("\n", "\r")):
        added = f"\r\n{added}"
    # ASCII can follow any encoding but UTF-16, so the person's bytes stay even if their encoding was guessed wrongly.
    if added.isascii() and b"\0" not in content:
        return content + added.encode()
    return (text + added).encode("utf-8-sig")


def update_sheet(path: Path, certainties: Mapping[str, float]) -> None:
    """List each photo in the sheet at `path`, the least certain first.

    A sheet that a person has written in keeps its rows, and gains the missing photos at its end. One that cannot be
    understood is left as it is, and raises `UsageError`.
    """
    try:
        content = _updated(path, certainties)
    except (DocumentError, csv.Error) as error:
        raise UsageError(f"{path}: {error}. Mend or remove it, and run the command again.") from error
    if not path.exists() or path.read_bytes() != content:
        write_whole(path, content)
