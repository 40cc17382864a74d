"""Moves a workspace from one host onto a team's servers. A move that was cut off can be made again."""

import shutil
import tempfile
from pathlib import Path

from tasks.core.documents import dump_yaml
from tasks.core.errors import UsageError
from tasks.core.workspace import DATABASES, DEPLOYMENTS, POINTER, SHARED_STATE, TEAM, Workspace
from tasks.ledger.chain import Ledger
from tasks.ledger.history import History
from tasks.operations.opening import workspace_at
from tasks.operations.scheduling.schedule import write_deployments
from tasks.registry.client import ARTIFACTS, connect
from tasks.registry.copying import copy_runs
from tasks.registry.mirror import mirror
from tasks.settings.checking import FORMAT
from tasks.settings.models import model_names
from tasks.settings.team import Servers, Team
from tasks.training.tuning.storage import copy_studies
from tasks.versioning import cache, repository
from tasks.versioning.backend import local_workspace
from tasks.versioning.git import Git


def copy_records(source: Workspace, target: Workspace) -> None:
    """The ledger, the studies and MLflow's runs, between a team's servers and embedded databases."""
    history = History.of(source)
    Ledger(target).take_over(history.entries)
    copy_studies(source, target)
    with (
        connect(source, own=not source.backend.is_shared) as theirs,
        connect(target, own=not target.backend.is_shared) as ours,
    ):
        copy_runs(theirs, ours, target, history.models)


def _send_files(workspace: Workspace) -> None:
    state = (path for name in SHARED_STATE for path in (workspace.state / name).rglob("*") if path.is_file())
    workspace.remote_store.send([*state, *cache.shareable(workspace)])
    cache.send_stages(workspace)


def _require_room(source: Workspace, team: Workspace) -> None:
    """Before anything is sent. What an earlier try of this same move left is no obstacle."""
    held = Ledger(team).unchecked()
    if held != Ledger(source).entries()[: len(held)]:
        raise UsageError("The team's database already holds another ledger. Name an empty one.")
    team.remote_store.listed(team.state / "store")
    with connect(team) as client:
        taken = [name for name in model_names() if client.search_registered_models(f"name = '{name}'")]
        if taken and not held:
            raise UsageError(f"MLflow at {client.tracking_uri} has a model {taken[0]}. A team needs one of its own.")


def move_to_team(alone: Workspace, servers: Servers) -> Workspace:
    """Git goes last: until it is pushed, nobody can clone a team that is not whole."""
    Git(alone.root).share_with(servers.git)
    repository.set_remote(alone.root, servers.storage, servers.storage_endpoint)
    with tempfile.TemporaryDirectory(dir=alone.state) as scratch:
        source = local_workspace(Path(scratch), alone.actor)
        for name in (name for name in (*DATABASES, ARTIFACTS) if (alone.state / name).exists()):
            shutil.move(alone.state / name, source.state / name)
        settings = servers.model_dump(include=set(Team.model_fields), exclude_none=True)
        heading = "The team's servers. This file is committed, so it holds no password."
        (alone.root / TEAM).write_bytes(dump_yaml({"format": FORMAT, **settings}, heading, flow=False))
        team = workspace_at(alone.root, alone.actor)
        with team.working():
            _require_room(source, team)
            _send_files(team)
            copy_records(source, team)
            mirror(team, since=1)
    write_deployments(team)
    Git(team.root).commit([TEAM, DEPLOYMENTS, ".dvc/config", POINTER], "Move onto the team's servers", team.actor)
    Git(team.root).push_tags("*")
    Git(team.root).push()
    return team
