"""How names that people type are compared."""

import re
import unicodedata


def fold(name: str) -> str:
    """Return a name as it is compared: in one Unicode form, without case, stray spaces or invisible characters."""
    visible = re.sub(r"[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]", "", unicodedata.normalize("NFKC", name))
    return " ".join(visible.casefold().split())
