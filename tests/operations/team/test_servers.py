"""The team's servers as sites really run them: with versioned buckets, PgBouncer, logins, and lost connections."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from tasks.core.errors import ServiceError
from tasks.ledger.chain import Ledger
from tasks.ledger.records import MirrorRepair
from tests.drawing import exif, patches, save, write
from tests.servers import Room, moved, sql
from tests.sites import REVIEWER, Site

pytestmark = pytest.mark.servers


@pytest.fixture
def room(tmp_path):
    return Room.new(tmp_path)


@contextmanager
def serving(port, *command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as server:
        try:
            for _ in range(480):
                assert server.poll() is None
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.25)
            yield
        finally:
            for process in (*psutil.Process(server.pid).children(recursive=True), server):
                process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_workspace_that_moved_takes_no_more_decisions(contested, room, delivery, tmp_path):
    move = "restore", tmp_path / "backup", tmp_path / "team", "--team", room.file
    contested("backup", tmp_path / "backup")
    contested("reject", "tiny", 2, "--reason", "after the backup")
    assert "has recorded more since this backup" in contested.refused(5, *move)
    shutil.rmtree(tmp_path / "backup")
    contested("backup", tmp_path / "backup")
    contested(*move)
    rollback = "rollback", "tiny", "--to", "none", "--reason", "faulty"
    for command in (rollback, ("ingest", "tiny", delivery), ("predict", "tiny", delivery, "--out", "found")):
        assert "This workspace moved to the team" in contested.refused(5, *command)
    assert contested("audit", "verify")["faults"] == []
    Site(tmp_path / "team")(*rollback)


def test_a_holder_whose_lock_was_lost_writes_nothing(trained, room):
    workspace = moved(trained, room).workspace
    with workspace.working():
        holders = "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"
        assert sql(room.database, holders) == 1
        with pytest.raises(ServiceError, match="lock was lost"):
            Ledger(workspace).append("", lambda _: MirrorRepair(found=()))


def test_a_team_works_and_locks_through_pgbouncer(trained, room, tmp_path):
    port = free_port()
    server = urlsplit(room.database)
    login = f"user={os.environ['PGUSER']} password={os.environ['PGPASSWORD']}"
    folder = write(tmp_path / "pool/users", f'"{os.environ["PGUSER"]}" ""\n').parent
    write(
        folder / "pool.ini",
        f"[databases]\n* = host=127.0.0.1 port={server.port} {login}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\npool_mode = transaction\nauth_type = any\n",
    )
    room.file.write_text(room.file.read_text().replace(str(server.port), str(port)))
    as_user = {"user": "nobody"} if not os.geteuid() else {}
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    with serving(port, program, "pool.ini", cwd=folder, **as_user):
        site = moved(trained, room)
        site("retrain", "--trials", 2)
        held = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
        with site.workspace.working():
            assert sql(room.database, held) == 1
        site("ingest", "tiny", patches(tmp_path / "more", 1, seed=1))
        assert site("audit", "verify")["faults"] == []


def test_erasing_leaves_no_version_in_a_versioned_bucket(ingested, room, tmp_path):
    import boto3

    storage = boto3.client("s3", endpoint_url=os.environ["TEAM_STORAGE"])
    storage.create_bucket(Bucket="versioned")
    storage.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    room.file.write_text(room.file.read_text().replace("s3://linewarden", "s3://versioned"))
    photo = save(tmp_path / "card/red/a.jpg", exif=exif(position=(40, 116)))
    site = moved(ingested, room)
    site("ingest", "tiny", tmp_path / "card")
    secrets = {photo.read_bytes(), (site.root / "data/tiny/positions.parquet").read_bytes()}

    def held():
        versions = storage.list_object_versions(Bucket="versioned")["Versions"]
        found = (storage.get_object(Bucket="versioned", Key=v["Key"], VersionId=v["VersionId"]) for v in versions)
        return secrets & {answer["Body"].read() for answer in found}

    assert held() == secrets
    site("withdraw", "tiny", photo, "--erase", "--reason", "private")
    assert held() == set()
    assert room.clone("auditor")("audit", "verify")["faults"] == []


def test_a_second_mlflow_login_retrains_and_rolls_back(contested, room, tmp_path, monkeypatch):
    from mlflow import MlflowClient
    from mlflow.server.auth.client import AuthServiceClient

    port = free_port()
    address = f"http://127.0.0.1:{port}"
    password = "a password for this test"
    variables = {"MLFLOW_AUTH_ADMIN_PASSWORD": password, "MLFLOW_FLASK_SERVER_SECRET_KEY": password}
    variables |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = sys.executable, "-m", "mlflow", "server", "--app-name", "basic-auth", "--workers", 1, "--port", port
    room.file.write_text(room.file.read_text().replace(os.environ["TEAM_MLFLOW"], address))
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
    (tmp_path / "mlflow").mkdir()
    with serving(port, *command, cwd=tmp_path / "mlflow", env=os.environ | variables):
        httpx.get(f"{address}/health", trust_env=False, timeout=120)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        for login in ("first", "second"):
            AuthServiceClient(address).create_user(login, password)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "first")
        site = moved(contested, room)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "second")
        done = site.run("approve", "tiny", 2, "--reason", "fine", actor=REVIEWER)
        assert (done.status, "Add yours to `mlflow_logins`" in done.text) == (0, True)

        site.edit("team.yaml", "mlflow:", "mlflow_logins: [first, second]\nmlflow:")
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "first")
        site("retrain", "--set", "seed=1")
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "second")
        site("rollback", "tiny", "--reason", "faulty")
        assert "Warning" not in site.run("retrain", "--set", "seed=2").text
        aliases = MlflowClient(address, address).get_registered_model("tiny").aliases
        assert dict(aliases) == {"champion": "1", "challenger": "3"}
