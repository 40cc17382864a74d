"""A team's room on the servers that `.ci/servers` started."""

import os
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.drawing import write
from tests.sites import Site


def sql(address, statement):
    import psycopg

    with psycopg.connect(address, autocommit=True) as connection:
        return connection.execute(statement).rowcount


def new_database():
    sql(f"{os.environ['TEAM_DATABASE']}/linewarden", f"CREATE DATABASE {(name := f'team_{uuid.uuid4().hex}')}")
    return f"{os.environ['TEAM_DATABASE']}/{name}"


@dataclass
class Room:
    folder: Path
    database: str

    @classmethod
    def new(cls, folder):
        room = cls(folder, new_database())
        subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", folder / "origin.git"], check=True)
        for model in room.mlflow.search_registered_models():
            room.mlflow.delete_registered_model(model.name)
        for experiment in room.mlflow.search_experiments(filter_string="name = 'tiny'"):
            room.mlflow.rename_experiment(experiment.experiment_id, uuid.uuid4().hex)
        settings = {
            "git": str(folder / "origin.git"),
            "database": room.database,
            "storage": f"s3://{room.bucket_path}",
            "storage_endpoint": os.environ["TEAM_STORAGE"],
            "mlflow": os.environ["TEAM_MLFLOW"],
            "prefect": os.environ["TEAM_PREFECT"],
        }
        write(room.file, settings)
        return room

    @property
    def file(self):
        return self.folder / "servers.yaml"

    @property
    def bucket_path(self):
        return f"linewarden/{self.database.rpartition('/')[2]}"

    @property
    def mlflow(self):
        from mlflow import MlflowClient

        return MlflowClient(os.environ["TEAM_MLFLOW"], os.environ["TEAM_MLFLOW"])

    @property
    def storage(self):
        from s3fs import S3FileSystem

        return S3FileSystem(endpoint_url=os.environ["TEAM_STORAGE"], use_listings_cache=False)

    def clone(self, name):
        subprocess.run(["git", "clone", "--quiet", self.folder / "origin.git", self.folder / name], check=True)
        return Site(self.folder / name)


def moved(site, room):
    site("backup", room.folder / "backup")
    site("restore", room.folder / "backup", room.folder / "first", "--team", room.file)
    shutil.rmtree(site.root)
    return Site(room.folder / "first")
