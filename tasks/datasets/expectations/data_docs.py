"""Builds Great Expectations' Data Docs for a workspace."""

import logging
import shutil
from pathlib import Path

import great_expectations as gx
from great_expectations.exceptions import GreatExpectationsError

from tasks.core.documents import read_yaml
from tasks.core.errors import SuiteError
from tasks.core.workspace import GX, Workspace
from tasks.datasets.expectations.project import CONFIG, complete_project, write_results


class _Failures(logging.Handler):
    """Great Expectations only logs a page that it cannot build."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if "site_builder" in record.name or record.levelno >= logging.ERROR:
            self.messages.append(record.getMessage().strip().splitlines()[-1])


def build_data_docs(workspace: Workspace) -> Path:
    """Build the pages of the suites and of each validation in the ledger, and return the first.

    A page that cannot be built raises SuiteError.
    """
    workspace.pull()
    complete_project(workspace)
    write_results(workspace)
    # The shipped site, since a project that was there before ours has views that load scripts from other hosts.
    sites = read_yaml(CONFIG)["data_docs_sites"]
    folder = workspace.root / GX / sites["local_site"]["store_backend"]["base_directory"]
    shutil.rmtree(folder, ignore_errors=True)
    logger = logging.getLogger("great_expectations")
    level = logger.level
    failures = _Failures()
    logger.addHandler(failures)
    logger.setLevel(logging.WARNING)
    try:
        context = gx.get_context(mode="file", context_root_dir=workspace.root / GX)
        context.variables.data_docs_sites = sites
        context.build_data_docs()
    except GreatExpectationsError as error:
        failures.messages.append(str(error))
    finally:
        logger.removeHandler(failures)
        logger.setLevel(level)
    if failures.messages:
        raise SuiteError(f"Great Expectations could not build all Data Docs of {GX}/: {failures.messages[0]}")
    return folder / "index.html"
