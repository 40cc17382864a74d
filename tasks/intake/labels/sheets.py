"""Matches the rows of a delivery's sheets to its photos."""

import posixpath
from collections import defaultdict

from tasks.core.documents import DocumentError
from tasks.core.errors import unknown
from tasks.core.names import fold
from tasks.domain.readings import Reading
from tasks.domain.samples import SPLIT_NAMES
from tasks.formats.sheets import Line, read_sheet
from tasks.intake.delivery import Delivery
from tasks.intake.labels.finder import Finder


class Sheets:
    """All the sheets of a delivery, matched to its photos."""

    def __init__(self, delivery: Delivery) -> None:
        self._lines: dict[str, dict[Line, str]] = defaultdict(dict)
        self._ambiguous: dict[str, str] = {}
        self._broken: dict[str, str] = {}
        names = delivery.named(".csv", ".tsv", ".xlsx", ".xls")
        finder = Finder(delivery) if names else None
        for name in names:
            assert finder
            meant = fold(posixpath.basename(name)).startswith("label")
            try:
                lines = read_sheet(delivery.files[name])
                if lines is None:
                    raise DocumentError("it has no header row with a column named `file`")
            except DocumentError as error:
                delivery.notes.append(f"{name} was not used: {error}")
                self._broken |= {name: f"{name}: {error}"} if meant else {}
                continue
            delivery.label_files.add(name)
            orphans = [file for file, line in lines if not self._add(name, finder.named_in(name, file), file, line)]
            if orphans:
                delivery.notes.append(
                    f"Rows of {name} whose photo is not there: {len(orphans)}, such as {orphans[0]!r}."
                )

    def _add(self, sheet: str, photos: list[str], file: str, line: Line) -> bool:
        for photo in photos:
            self._lines[photo][line] = sheet
            if len(photos) > 1:
                self._ambiguous[photo] = f"{sheet}: {file!r} could be {photos[0]} or {photos[1]}; give its folder too"
        return bool(photos)

    def describe(self, reading: Reading) -> Reading:
        """Return the reading with what the sheets say of its photo. Rows that disagree give it a fault."""
        name = reading.sample.source
        lines = self._lines.get(name, {})
        broken = [fault for sheet, fault in self._broken.items() if name.startswith(sheet[: sheet.rfind("/") + 1])]
        fault = self._ambiguous.get(name) or next(iter(broken), None)
        if fault:
            return reading.failing("readable labels", fault)
        if not lines:
            return reading
        sheets = " and ".join(dict.fromkeys(lines.values()))
        stated = {}
        for role in ("label", "asset", "split"):
            values = sorted({getattr(line, role) for line in lines} - {""})
            if len(values) > 1:
                return reading.failing(
                    "readable labels", f"{sheets}: its {role} is both {values[0]!r} and {values[1]!r}"
                )
            stated[role] = values[0] if values else ""
        if stated["split"] and stated["split"] not in SPLIT_NAMES:
            return reading.failing("readable labels", f"{sheets}: {unknown('split', stated['split'], SPLIT_NAMES)}")
        reading = reading.having(confirmed=any(line.confirmed for line in lines))
        stated["split"] = SPLIT_NAMES.get(stated["split"], reading.sample.split)
        return reading.having(slices=tuple(sorted(dict(s for line in lines for s in line.slices).items())), **stated)
