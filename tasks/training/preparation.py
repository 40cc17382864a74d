"""The start of a retrain: the checks of the call, and the commit of its settings."""

from collections.abc import Sequence

from tasks.core.errors import DataError, UsageError
from tasks.core.workspace import GATES, GRAPH, PARAMS, RUN, TUNED, Workspace
from tasks.datasets.catching_up import catch_up
from tasks.ledger.history import History
from tasks.settings.models import model_named, model_names
from tasks.settings.params import Flags, load_params
from tasks.settings.plan import refresh_generated
from tasks.settings.policy import load_policy
from tasks.versioning import repository
from tasks.versioning.git import Git


def models_to_retrain(workspace: Workspace, names: Sequence[str], flags: Flags) -> list[str]:
    """Check the call and the settings, before anything slow starts. No names means every family with data."""
    workspace.pull()
    params = load_params(workspace.root, flags)
    policy = load_policy(workspace.root)
    history = History.of(workspace)
    names = list(dict.fromkeys(names)) or [name for name in model_names() if history[name].data]
    if not names:
        raise DataError("There is no data to train on. Run `linewarden ingest FAMILY PATH`, or `linewarden sample`.")
    for model in map(model_named, names):
        if not history[model.name].data:
            raise DataError(f"There is no {model.name} data. Run `linewarden ingest {model.name} PATH`.")
        policy.of(model.name)
        params.recipes(model)
    for key in flags:
        if key.partition(".")[0] in {*model_names(), "intake", "inspect"} - set(names):
            raise UsageError(f"--set {key} has no bearing on a retrain of {' and '.join(names)}.")
    return names


def models_to_tune(workspace: Workspace, names: Sequence[str], flags: Flags) -> list[str]:
    """Return those of `models_to_retrain` that have a study to run. If none has, raise UsageError."""
    names = models_to_retrain(workspace, names, flags)
    params = load_params(workspace.root, flags)
    models = [model for model in map(model_named, names) if any(params.trials(model, r) for r in params.recipes(model))]
    if not models:
        raise UsageError(
            f"There is nothing to tune in {' and '.join(names)}. Ask for trials with --trials, and leave a "
            f"hyperparameter as `auto` or give it a search space in {PARAMS}."
        )
    return [model.name for model in models]


def begin(workspace: Workspace, names: Sequence[str], flags: Flags) -> list[str]:
    """Commit the settings and flags that this run will use. Returns the settings files that had changes."""
    catch_up(workspace)
    repository.mend_record(workspace)
    uncommitted = [name for name in (PARAMS, GATES) if Git(workspace.root).differs([name])]
    others = {name: set(model_names()) - {name} for name in names}
    refresh_generated(
        workspace, {n: {key: v for key, v in flags.items() if key.partition(".")[0] not in others[n]} for n in names}
    )
    workspace.commit([PARAMS, GATES, GRAPH, RUN, TUNED], f"Settings for a retrain of {', '.join(names)}")
    return uncommitted
