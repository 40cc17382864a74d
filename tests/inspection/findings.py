"""Reads what a command left under `--out`."""

import csv
import json
import resource
from contextlib import contextmanager

MEDIA = "DCIM/100MEDIA"


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def not_read(out):
    """The photos and families whose findings a failed read left open."""
    rows = sheet(out / "findings.csv")
    return {(row["path"].rpartition("/")[2], row["family"]) for row in rows if "cannot be read" in row["why"]}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def room_for(size):
    """A write fails, as on a full disk, once its file has so many bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
