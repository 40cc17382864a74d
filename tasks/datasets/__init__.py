"""A model's data: validation, ingest, groups and splits, data versions, and erasure."""

__all__ = [
    "catching_up",
    "checkout",
    "drift",
    "erasure",
    "expectations",
    "grouping",
    "ingest",
    "proposals",
    "readiness",
    "redaction",
    "report",
    "restoring",
    "unchecked",
    "validation",
    "versions",
]
