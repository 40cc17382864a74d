"""Keeps MLflow's registry equal to the ledger. No decision ever reads it."""

from mlflow import MlflowClient

from tasks.core.errors import Refused, UsageError
from tasks.core.workspace import Workspace
from tasks.ledger.chain import Ledger
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import MirrorRepair
from tasks.registry.client import all_pages, connect, share
from tasks.registry.copying import first_id, required_run
from tasks.registry.logged_models import logged_model_id, model_source
from tasks.registry.runs import erase_pictures

ALIASES = ("champion", "challenger")
VERSION_TAG = "linewarden_version"


def _tags(version: Version) -> dict[str, str]:
    report = version.report
    return {
        VERSION_TAG: str(version.record.version),
        "model_sha256": version.record.model_sha256,
        "recipe": version.record.recipe,
        "state": version.state,
        "gates": "none" if report is None else "passed" if report.passed else "failed",
        "approved_by": ", ".join(entry.actor for entry in version.approvals),
        "self_approved": str(version.self_approved).lower(),
    }


class _Registered:
    """What MLflow holds for one family."""

    def __init__(self, client: MlflowClient, model_name: str) -> None:
        registered = next(iter(client.search_registered_models(f"name = '{model_name}'")), None)
        found = all_pages(client.search_model_versions, f"name = '{model_name}'") if registered else []
        self.exists = registered is not None
        self.versions = {int(entry.tags[VERSION_TAG]): entry for entry in found if VERSION_TAG in entry.tags}
        self.aliases = {alias: str(number) for alias, number in (registered.aliases if registered else {}).items()}

    def differences(self, history: ModelHistory) -> dict[str, str]:
        """A sentence for each alias that is not where this history has it."""
        found = {}
        for alias in ALIASES:
            number = getattr(history, alias)
            actual = self.aliases.get(alias)
            wanted = str(self.versions[number].version) if number in self.versions else number
            if actual != wanted:
                found[alias] = (
                    f"MLflow's {history.name}@{alias} is {actual or 'not set'}, but the ledger says {number or 'none'}."
                )
        return found


def mirror_faults(workspace: Workspace, history: History) -> list[str]:
    """Return a sentence for each of MLflow's aliases that differs from the ledger. It changes nothing."""
    trained = [model_history for model_history in history.models.values() if model_history.versions]
    if not trained:
        return []
    try:
        with connect(workspace, writing=False) as client:
            differences = [
                _Registered(client, model_history.name).differences(model_history) for model_history in trained
            ]
    except Refused as error:
        return [str(error)]
    return [fault for of_family in differences for fault in of_family.values()]


def _follow(client: MlflowClient, workspace: Workspace, history: ModelHistory, registered: _Registered) -> None:
    ours = {version.record.mlflow_run for version in history.versions.values()}
    for entry in registered.versions.values():
        if entry.run_id and entry.run_id not in ours and first_id(client.get_run(entry.run_id)) not in ours:
            raise UsageError(
                f"MLflow's {history.name} {entry.version} is not in this ledger. "
                "Each workspace needs an MLflow of its own. After a restore, delete the later versions there."
            )
    if not registered.exists:
        client.create_registered_model(history.name, description="A mirror of Linewarden's ledger. Decide there.")
    share(client, workspace, history.name)
    for number, version in history.versions.items():
        if number not in registered.versions:
            run = required_run(client, workspace, history.name, version.record.mlflow_run)
            registered.versions[number] = client.create_model_version(
                history.name, model_source(client, run), run.info.run_id, _tags(version), model_id=logged_model_id(run)
            )
        entry = registered.versions[number]
        for key, value in _tags(version).items() - entry.tags.items():
            client.set_model_version_tag(history.name, entry.version, key, value)
    for alias in registered.differences(history):
        number = getattr(history, alias)
        if number:
            client.set_registered_model_alias(history.name, alias, registered.versions[number].version)
        else:
            client.delete_registered_model_alias(history.name, alias)


def mirror(workspace: Workspace, since: int | None = None) -> None:
    """Bring MLflow up to date. What was wrong before entry `since`, the caller's own, is recorded in the ledger."""
    ledger = Ledger(workspace)
    with connect(workspace) as client, workspace.shared_lock("mirror"), workspace.lock("mlflow"):
        entries = ledger.entries()
        now = History(entries)
        earlier = History(entries[: since - 1] if since else entries)
        for history in now.models.values():
            erase_pictures(client, workspace, history)
        found: list[str] = []
        for history in (model_history for model_history in now.models.values() if model_history.versions):
            registered = _Registered(client, history.name)
            wrong = registered.differences(history)
            found += [text for alias, text in registered.differences(earlier[history.name]).items() if alias in wrong]
            _follow(client, workspace, history, registered)
    if found:
        ledger.append("", lambda _: MirrorRepair(found=tuple(found)))
        ledger.commit_head("Mend MLflow's aliases")
