"""A workspace, driven through the command line as its users would."""

import io
import json
import os
import shutil
import subprocess
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from linewarden.cli import main
from tasks.ledger.history import History
from tasks.operations.opening import workspace_at

ENGINEER, REVIEWER, THIRD = "engineer@example.org", "reviewer@example.org", "third@example.org"
TINY_POLICY = "\ntiny: {floors: {accuracy: 0.9}, margin: 0.05, least_samples: 4, least_groups: 4, latency_ms: 5000}\n"


@dataclass
class Done:
    status: int
    value: Any
    text: str


@dataclass
class Site:
    root: Path

    def run(self, *arguments, actor=ENGINEER, as_json=True):
        out, err, status = io.StringIO(), io.StringIO(), 0
        variables = patch.dict(os.environ, GIT_AUTHOR_EMAIL=actor, COLUMNS="200")
        with chdir(self.root), variables, redirect_stdout(out), redirect_stderr(err):
            try:
                main([*map(str, arguments), *["--json"] * as_json])
            except SystemExit as stop:
                status = stop.code
        value = json.loads(out.getvalue()) if as_json and out.getvalue() else None
        return Done(status, value, err.getvalue() + ("" if as_json else out.getvalue()))

    def __call__(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.status == 0, done.text
        return done.value if options.get("as_json", True) else done.text

    def refused(self, status, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.status == status, done.text
        return done.text

    def approve(self, number, *arguments, actor=REVIEWER):
        return self("approve", "tiny", number, "--reason", "looks right", *arguments, actor=actor)

    def shell(self, *command, actor=ENGINEER, check=True, **variables):
        environment = os.environ | {"GIT_AUTHOR_EMAIL": actor} | variables
        done = subprocess.run(list(map(str, command)), cwd=self.root, capture_output=True, text=True, env=environment)
        assert not check or done.returncode == 0, done.stderr
        return done

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new, 1))

    def copy(self, target):
        return Site(Path(shutil.copytree(self.root, target)))

    def git(self, *arguments, actor=ENGINEER):
        return self.shell("git", "-c", "user.name=x", "-c", f"user.email={actor}", *arguments, actor=actor).stdout

    def files(self):
        paths = (path for path in self.root.rglob("*") if path.is_file() and path.suffix != ".lock")
        return {path: path.read_bytes() for path in paths if path.name != "index"}

    @property
    def workspace(self):
        return workspace_at(self.root, ENGINEER)

    @property
    def history(self):
        return History.of(self.workspace)

    @property
    def standing(self):
        tiny = self("status")["tiny"]
        return tiny["champion"], tiny["challenger"]

    def mlflow(self):
        from mlflow import MlflowClient

        uri = f"sqlite:///{self.root}/.linewarden/mlflow.db"
        return MlflowClient(uri, uri)

    def aliases(self, family="tiny"):
        return {alias: int(number) for alias, number in self.mlflow().get_registered_model(family).aliases.items()}


def new_site(root):
    Site(root.parent)("init", root)
    with (root / "gates.yaml").open("a") as policy:
        policy.write(TINY_POLICY)
    return Site(root)


def restored(site, tmp_path):
    site("backup", tmp_path / "backup")
    site("restore", tmp_path / "backup", tmp_path / "restored")
    return Site(tmp_path / "restored")


def photo_count(site):
    return len(list(site.root.glob("data/tiny/batches/*/*.png")))
