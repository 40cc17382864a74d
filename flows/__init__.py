"""Prefect's flows: wiring and retries, with no logic of their own."""

import logging

import tasks  # noqa: F401 (it turns usage reporting off, which must come before Prefect is imported)

logging.getLogger("linewarden").setLevel(logging.INFO)
