"""How names that people type are compared."""

import unicodedata


def fold(name: str) -> str:
    """A name as it is compared: in one Unicode form, without case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "").casefold().split())
