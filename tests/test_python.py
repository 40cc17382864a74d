"""`linewarden.Workspace`, and both doors in a project that has packages of our names."""

import inspect
import os
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import typer.main

import linewarden
from linewarden.cli import app
from tests.drawing import patches, write
from tests.sites import ENGINEER, REVIEWER, Site

WITHOUT_METHOD = {"ui", "schedule_serve", "stage", "demo"}
USERS_FLOW = """
import sys
import flows, models, tasks
import linewarden

site = linewarden.Workspace(sys.argv[1])
site.ingest("tiny", "more", split="train")
(model,) = site.retrain("tiny", set={"seed": 3}).models
print(model.version, model.passed, site.status()["tiny"]["challenger"], flows.MINE, models.MINE, tasks.MINE)
"""


def commands(group, prefix=""):
    for name, command in group.commands.items():
        name = prefix + name.replace("-", "_")
        yield from commands(command, f"{name}_") if hasattr(command, "commands") else [(name, command)]


def test_each_command_has_a_method_with_its_options():
    for name, command in commands(typer.main.get_command(app)):
        if name not in WITHOUT_METHOD:
            options = {option[2:] for one in command.params for option in one.opts if option.startswith("--")}
            only_for_servers = {"port", "key"} if name == "review" else set()
            parameters = inspect.signature(getattr(linewarden.Workspace, name)).parameters
            assert options - {"json"} - only_for_servers <= parameters.keys(), name


def test_a_method_gives_the_fields_of_its_json(trained, delivery, tmp_path):
    site = linewarden.Workspace(trained.root, actor=REVIEWER)
    assert site.status() == trained("status")
    assert site.approve("tiny", 1, "--it starts like an option\nand has two lines").actor == REVIEWER
    assert site.lineage("tiny").decisions[0].reason == "--it starts like an option\nand has two lines"
    with chdir(tmp_path):
        assert site.predict("tiny", delivery / "red", "found").photos == 20
    assert (tmp_path / "found/predictions.jsonl").exists()
    assert site.lineage(photo=delivery / "red/0.png").uses[0].version == 1


def test_a_failure_raises_with_its_message_and_status(empty, delivery):
    site = linewarden.Workspace(empty.root, actor=ENGINEER)
    assert site.validate("insulator", delivery).refusal == "none of its photos can be used"
    with pytest.raises(linewarden.CommandError, match="none of its photos") as refused:
        site.ingest("insulator", delivery)
    assert (refused.value.status, refused.value.result.counts.quarantined) == (3, 40)
    with pytest.raises(linewarden.CommandError, match="Did you mean 'tower'"):
        site.retrain("towr")
    with pytest.raises(linewarden.CommandError, match="Invalid value for 'VERSION"):
        site.gate("tiny", 0)


def test_both_doors_work_beside_a_projects_own_packages(prefect, trained, tmp_path):
    project = Site(tmp_path / "project")
    patches(project.root / "more", 2, seed=1)
    for file in ("flows/__init__.py", "tasks.py", "models/__init__.py"):
        write(project.root / file, "MINE = 'mine'")
    script = write(project.root / "weekly.py", USERS_FLOW)
    path = f"{project.root}{os.pathsep}{os.environ['PYTHONPATH']}"
    assert project.shell(sys.executable, script, trained.root, PYTHONPATH=path).stdout == "2 True 2 mine mine mine\n"
    command = Path(sys.executable).with_name("linewarden")
    project.shell(
        command, "-C", trained.root, "schedule", "set", "--cron", "0 2 * * 0", "--timezone", "UTC", PYTHONPATH=path
    )
