"""`team.yaml`, which is committed and so holds no password."""

from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator

from tasks.core.errors import UsageError, masked
from tasks.settings.checking import Section, load, section, typed


def _address(example: str, *schemes: str) -> Any:
    def check(text: str) -> str:
        if urlsplit(text).scheme not in schemes:
            raise ValueError(f"it should be an address such as {example}")
        return text

    return AfterValidator(check)


class Team(Section):
    """The servers that `team.yaml` names."""

    database: Annotated[str, _address("postgresql://db.example.org/linewarden", "postgresql", "postgres")]
    mlflow: Annotated[str, _address("https://mlflow.example.org", "http", "https")]
    mlflow_logins: tuple[str, ...] | None = None
    """On a server with MLflow's own logins, those of all who retrain or decide."""
    prefect: Annotated[str, _address("https://prefect.example.org/api", "http", "https")] | None = None
    work_pool: str = "linewarden"


class Servers(Team):
    """What starts a team. Git and DVC keep the further addresses in their own settings."""

    git: str
    storage: str
    storage_endpoint: Annotated[str, _address("https://s3.example.org", "http", "https")] | None = None


def load_team[Kind: Team](path: Path, kind: type[Kind]) -> Kind:
    """Return the servers that a file names. A wrong key, or an address with a password in it, raises UsageError."""
    content = section(load(path), path.name, kind.model_fields)
    secret = [key for key, value in content.items() if masked(str(value)) != str(value)]
    if secret:
        raise UsageError(
            f"{path.name}: {secret[0]} holds a password, which would reach git. "
            "Take it out, and use PGPASSWORD, MLFLOW_TRACKING_PASSWORD, PREFECT_API_AUTH_STRING or git's credentials."
        )
    return typed(kind, content, path.name)
