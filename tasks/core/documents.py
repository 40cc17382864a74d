"""Text, YAML and JSON files that people write, within stated limits of size and nesting."""

import io
import json
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes
from ruamel.yaml import YAML, YAMLError

MEBIBYTE = 2**20
MOST_BYTES = 16 * MEBIBYTE
MOST_YAML_BYTES = MEBIBYTE
MOST_COLLECTION_BYTES = 256 * MEBIBYTE
"""For one file that labels a whole delivery."""
UNICODE = ("ascii", "utf_8", "utf_16")
SPREADSHEET = (*UNICODE, "gb18030", "cp1252")
"""Only for sheets: a wrong guess there gives a label or a file that is reported, but elsewhere a wrong class name."""


class DocumentError(ValueError):
    """Says what is wrong with a file; the caller names the file."""


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    """Return a file's content. One that has over `most` bytes or cannot be read raises DocumentError."""
    try:
        if path.stat().st_size > most:
            raise DocumentError(f"it is larger than the limit of {most // MEBIBYTE} MiB")
        return path.read_bytes()
    except OSError as error:
        raise DocumentError(f"it cannot be read ({error.strerror})") from error


def read_text(path: Path, most: int = MOST_BYTES, encodings: tuple[str, ...] = UNICODE) -> str:
    """Return a file's text in whichever of the `encodings` fits it, or raise DocumentError."""
    text = from_bytes(read_bytes(path, most), cp_isolation=list(encodings), threshold=1.0).best()
    if text is None:
        raise DocumentError("its text encoding is not UTF-8; save it again as that")
    return str(text)


def parse_yaml(text: str) -> Any:
    """Return the value of a YAML text. Bad syntax, or a key that is given twice, raises DocumentError."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or error
        raise DocumentError(f"it is not valid YAML{f' at line {mark.line + 1}' if mark else ''}: {cause}") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise DocumentError(f"it is not valid YAML, or is nested too deeply: {error}") from error


def read_yaml(path: Path) -> Any:
    """Return the value of a YAML file of up to 1 MiB, or raise DocumentError."""
    return parse_yaml(read_text(path, MOST_YAML_BYTES))


def dump_yaml(value: object, heading: str, flow: bool | None = None) -> bytes:
    """Return the value as YAML, under `heading` as a comment. With `flow` false, no list or mapping is inline."""
    yaml = YAML(typ="safe")
    text = io.StringIO()
    yaml.default_flow_style = flow
    yaml.representer.ignore_aliases = lambda *_: True
    yaml.dump(value, text)
    return f"# {heading}\n{text.getvalue()}".encode()


def read_json(path: Path) -> Any:
    """Return the value of a JSON file of up to 256 MiB, or raise DocumentError."""
    text = read_text(path, MOST_COLLECTION_BYTES)
    try:
        return json.loads(text)
    except RecursionError as error:
        raise DocumentError("it is nested too deeply") from error
    except ValueError as error:
        raise DocumentError(f"it is not valid JSON: {error}") from error
