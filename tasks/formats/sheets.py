"""Reads a CSV or Excel sheet of photos: a file column, and any of label, tower id, split and slice columns."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from tasks.core.documents import MOST_COLLECTION_BYTES, SPREADSHEET, DocumentError, read_bytes, read_text
from tasks.core.names import fold

HEADINGS = {
    "file": "file filename filepath path image imagename imagefile imagepath photo 文件 文件名 图片 照片",
    "label": "label labels class classname category 标签 类别",
    "asset": "towerid tower towerno towernumber poleid pole assetid asset structureid 杆塔 杆塔号 杆塔编号 塔号",
    "split": "split subset",
    "confirmed": "confirmed",
    "certainty": "certainty",
    "position": "lat latitude lon lng long longitude gps gpslatitude gpslongitude easting northing 经度 纬度",
}
ROLES = {heading: role for role, headings in HEADINGS.items() for heading in headings.split()}
YES = ("yes", "y", "x", "true", "1", "ok", "是")
DELIMITERS = ",;\t|"
HEADER_ROWS = 30
MOST_SLICE_VALUES = 50
"""A column with more different values than this is a note or a measurement, not a slice."""
Table = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Line:
    """What one row of a sheet says of its photo."""

    label: str = ""
    asset: str = ""
    split: str = ""
    confirmed: bool = False
    slices: tuple[tuple[str, str], ...] = ()


def role_of(heading: str) -> str | None:
    """Return what a column with this heading holds, or None if it is a slice or a note."""
    return ROLES.get(re.sub(r"[\W_]", "", fold(heading)))


def _header(rows: Table) -> int | None:
    """Titles and empty rows may stand above it."""
    headers = (i for i, row in enumerate(rows[:HEADER_ROWS]) if "file" in map(role_of, row) and sum(map(bool, row)) > 1)
    return next(headers, None)


def _csv_tables(path: Path) -> Iterator[Table]:
    text = read_text(path, MOST_COLLECTION_BYTES, SPREADSHEET)
    for delimiter in DELIMITERS:
        try:
            rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            top = list(islice(rows, HEADER_ROWS))
            if _header(top) is not None:
                yield top + list(rows)
                return
        except csv.Error as error:
            raise DocumentError(f"it is not valid CSV: {error}") from error


def _excel_tables(path: Path) -> list[Table]:
    from openpyxl import load_workbook

    content = io.BytesIO(read_bytes(path, MOST_COLLECTION_BYTES))
    try:
        if sum(part.file_size for part in ZipFile(content).infolist()) > MOST_COLLECTION_BYTES:
            raise DocumentError("it unpacks to more than the limit of 256 MiB")
        sheets = load_workbook(content, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        return [[["" if cell is None else str(cell) for cell in row] for row in sheet.values] for sheet in visible]
    except Exception as error:  # openpyxl raises many kinds on damaged files.
        raise DocumentError(f"it cannot be read as an .xlsx workbook ({error})") from error


def _tables(path: Path) -> list[Table]:
    return _excel_tables(path) if path.suffix.lower() in (".xlsx", ".xls") else list(_csv_tables(path))


def _lines(rows: Table, start: int) -> Iterator[tuple[str, Line]]:
    headings = [fold(heading) for heading in rows[start]]
    roles = [role_of(heading) for heading in headings]
    for role in ("file", "label", "asset", "split"):
        twice = [h for h, r in zip(headings, roles, strict=True) if r == role]
        if len(twice) > 1:
            raise DocumentError(f"the columns {twice[0]!r} and {twice[1]!r} both name the {role}; keep one")
    body = [[*row, *[""] * (len(headings) - len(row))] for row in rows[start + 1 :]]
    free = [i for i, heading in enumerate(headings) if heading and roles[i] is None]
    sliced = [i for i in free if len({fold(row[i]) for row in body}) <= MOST_SLICE_VALUES]
    for number, row in enumerate(body, start + 2):
        cells = {role: cell.strip() for role, cell in zip(roles, row, strict=False)}
        if any(cell.strip() for cell in row[len(headings) :]):
            raise DocumentError(f"row {number} has more cells than the header; is a comma or a quote misplaced?")
        if cells["file"] and role_of(cells["file"]) != "file":
            slices = tuple(sorted((headings[i], fold(row[i])) for i in sliced if fold(row[i])))
            label, asset, split = (fold(cells.get(role, "")) for role in ("label", "asset", "split"))
            # Spreadsheets turn the id 007 into 7, and 7 into 7.0.
            asset = str(int(asset.partition(".")[0])) if re.fullmatch(r"[0-9]{1,30}(\.0+)?", asset) else asset
            yield cells["file"], Line(label, asset, split, fold(cells.get("confirmed", "")) in YES, slices)


def read_sheet(path: Path) -> list[tuple[str, Line]] | None:
    """Return each row's file with what the row says, or None for a sheet with no file column.

    A damaged or ambiguous sheet raises DocumentError.
    """
    tables = _tables(path)
    headed = [(table, start) for table, start in zip(tables, map(_header, tables), strict=True) if start is not None]
    return [line for table, start in headed for line in _lines(table, start)] if headed else None


def located_files(path: Path) -> list[str]:
    """Return the photos that a sheet names in a table with a column of positions."""
    files = []
    for table in _tables(path):
        start = _header(table)
        roles = [] if start is None else list(map(role_of, table[start]))
        if "position" in roles:
            files += [row[roles.index("file")] for row in table if len(row) > roles.index("file")]
    return files
