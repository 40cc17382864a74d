"""Where studies lie: in the workspace, or in the team's database."""

from collections.abc import Iterator
from contextlib import contextmanager

import optuna
import sqlalchemy as sa

from tasks.core.database import engine_options, place_of
from tasks.core.errors import ServiceError
from tasks.core.workspace import Workspace


@contextmanager
def studies(workspace: Workspace) -> Iterator[optuna.storages.RDBStorage]:
    url = workspace.database("optuna")
    try:
        yield optuna.storages.RDBStorage(url.render_as_string(), engine_options(url))
    except (optuna.exceptions.StorageInternalError, sa.exc.OperationalError) as error:
        cause = getattr(error.__cause__ or error, "orig", error.__cause__)
        raise ServiceError(f"Optuna's database in {place_of(url)} cannot be used: {cause}") from None


def copy_studies(source: Workspace, target: Workspace) -> None:
    """Copy all studies from one workspace to another, replacing any of the same name."""
    with studies(source) as theirs, studies(target) as ours:
        for name in optuna.get_all_study_names(theirs):
            if name in optuna.get_all_study_names(ours):
                optuna.delete_study(study_name=name, storage=ours)
            optuna.copy_study(from_study_name=name, from_storage=theirs, to_storage=ours)
