"""The files of a workspace's project under `gx/`. Linewarden adds those that are missing, and changes no other."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tasks.core.errors import LinewardenError
from tasks.core.progress import warn
from tasks.core.store import canonical, write_whole
from tasks.core.workspace import GX, Workspace
from tasks.ledger.history import History
from tasks.ledger.records import DataChange, Registration, SuiteRun
from tasks.settings.models import Model, model_named, model_names
from tasks.settings.suites import Suite, shipped_suites

CONFIG = Path(__file__).with_name("great_expectations.yml")
IGNORED = b"uncommitted/\n.ge_store_backend_id\nplugins/custom_data_docs/\n"
RESULTS = f"{GX}/uncommitted/validations"


@dataclass(frozen=True)
class Evidence:
    """A suite, and Great Expectations' result of it as JSON."""

    suite: Suite
    result: bytes
    checked: int
    met: int

    def keep(self, workspace: Workspace) -> SuiteRun:
        """Put both into the store, and return what the ledger records of them."""
        return SuiteRun(
            suite=self.suite.name,
            suite_sha256=workspace.store.put(canonical(self.suite.content)),
            result_sha256=workspace.store.put(self.result),
            checked=self.checked,
            met=self.met,
        )


def add_missing_files(root: Path) -> list[str]:
    """Write what the project lacks, with the shipped suites of every model. Return the names of the new files."""
    files = {f"{GX}/{CONFIG.name}": CONFIG.read_bytes(), f"{GX}/.gitignore": IGNORED}
    for suite in (suite for name in model_names() for suite in shipped_suites(model_named(name))):
        files[suite.path] = f"{json.dumps(suite.content, indent=2, sort_keys=True)}\n".encode()
    missing = [name for name in files if not (root / name).exists()]
    for name in missing:
        write_whole(root / name, files[name])
    return missing


def complete_project(workspace: Workspace) -> None:
    """Add and commit what the project lacks, as after an upgrade or with a new plug-in."""
    added = add_missing_files(workspace.root)
    if added:
        workspace.commit(added, "Add the shipped expectations")


def commit_suites(workspace: Workspace, model: Model) -> None:
    """Commit any change to a model's suites in the actor's name, which makes them an author of its next version."""
    workspace.commit([suite.path for suite in shipped_suites(model)], f"Change the expectations of {model.name}")


def write_results(workspace: Workspace) -> None:
    """Give Great Expectations' store of results each validation that the ledger names and it lacks."""
    for entry in History.of(workspace).entries:
        record = entry.record
        if isinstance(record, DataChange | Registration) and record.suite_run:
            name = f"ingest {record.batch}" if isinstance(record, DataChange) else f"version {record.version}"
            time = datetime.fromisoformat(entry.time)
            folder = workspace.root / RESULTS / record.suite_run.suite / name / f"{time:%Y%m%dT%H%M%S.%fZ}"
            file = folder / f"ledger-entry-{entry.number}.json"
            if not file.exists():
                result = json.loads(workspace.store.get(record.suite_run.result_sha256))
                result["meta"]["run_id"] = {"run_name": name, "run_time": entry.time}
                result["meta"]["batch_spec"]["data_asset_name"] = name
                write_whole(file, json.dumps(result).encode(), lasting=False)


def share_results(workspace: Workspace) -> None:
    """Call `write_results` after a ledger entry. That counts already, so a failure is a warning."""
    try:
        write_results(workspace)
    except (LinewardenError, OSError) as error:
        warn(f"The ledger has the validation, but {RESULTS} lacks it until `linewarden data-docs`. {error}")
