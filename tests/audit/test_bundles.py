import shutil
from zipfile import ZipFile

import pytest

from tests.drawing import patches, write
from tests.sites import REVIEWER


def rewritten(bundle, name, change):
    with ZipFile(bundle) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    files[name] = change(files.get(name, b""))
    with ZipFile(bundle, "w") as archive:
        for member in filter(files.get, files):
            archive.writestr(member, files[member])


@pytest.fixture
def bundle(contested, tmp_path):
    contested("audit", "export", "tiny", 1, "--out", tmp_path / "tiny.zip")
    shutil.rmtree(contested.root)
    return tmp_path / "tiny.zip"


def test_a_bundle_is_checked_with_no_workspace_and_leaves_photos_out(bundle, nowhere):
    assert nowhere("audit", "verify", bundle)["verdict"] == "consistent, origin unchecked"
    assert not [name for name in ZipFile(bundle).namelist() if name.startswith(("photos", "positions"))]
    assert b"looks right" in ZipFile(bundle).read("report.html")


@pytest.mark.parametrize(
    ("name", "change", "says"),
    [
        ("report.html", lambda page: page.replace(b"looks right", b"superb"), "report.html was edited"),
        ("model/model.json", lambda card: card.replace(b"0.5", b"0.9"), "not the one that was registered"),
        ("manifests/entry-2.parquet", lambda _: b"", "entry-2.parquet is missing"),
        ("extra.txt", lambda _: b"note", "extra.txt was added"),
        ("files.json", lambda _: b"{}", "files.json was edited"),
        ("ledger.jsonl", lambda lines: lines.replace(b"looks right", b"superb"), "entry 5 was edited"),
        ("ledger.jsonl", lambda lines: b"\n".join(lines.splitlines()[:-1]), "does not end with"),
        ("ledger.jsonl", lambda _: b"[]", "is damaged"),
    ],
)
def test_an_edited_bundle_is_named(bundle, nowhere, name, change, says):
    rewritten(bundle, name, change)
    assert says in nowhere.refused(5, "audit", "verify", bundle, as_json=False)


def test_a_head_and_keys_got_another_way_prove_origin(trained, new_key, tmp_path):
    key, public = new_key("reviewer")
    trained("reviewers", "add", REVIEWER, public)
    head = trained.approve(1, "--key", key)["ledger_head"]
    trained("audit", "export", "tiny", 1, "--out", "tiny.zip", "--photos")
    verify = "audit", "verify", "tiny.zip", "--signers", write(tmp_path / "signers", f"{REVIEWER} {public.read_text()}")
    result = trained(*verify, "--head", head)
    assert (result["verdict"], result["checked"]["files"] > 40) == ("origin proven", True)
    assert "--head" in trained.run(*verify, "--head", "0" * 64).value["faults"][0]
    write(tmp_path / "signers", f"{REVIEWER} {new_key('other')[1].read_text()}")
    assert "not signed by a key that --signers" in trained.run(*verify, "--head", head).value["faults"][0]


def test_an_old_version_repeats_after_new_data_a_retrain_gc_and_a_move(contested, delivery, tmp_path):
    contested("ingest", "tiny", patches(tmp_path / "more", seed=1))
    contested("withdraw", "tiny", "first", "--reason", "another line")
    contested("retrain")
    assert contested("gc")["freed_bytes"] > 30_000
    moved = type(contested)(contested.root.rename(tmp_path / "moved"))
    result = moved("audit", "reproduce", "tiny", 1, "--retrain")
    assert (result["same_scores"], result["same_weights"], result["differences"]) == (True, True, [])
    assert {use["version"] for use in moved("lineage", "--photo", delivery / "red/0.png")["uses"]} == {1, 2}
    assert moved("audit", "verify")["faults"] == []
    assert moved.shell("dvc", "status", "--json").stdout.strip() == '{"plan": ["always changed"]}'


def test_a_backup_made_during_a_retrain_stands_without_its_original(contested, nowhere, tmp_path):
    with contested.workspace.working():
        contested.shell("timeout", 100, "linewarden", "backup", tmp_path / "backup")
    head = contested("audit", "verify")["head"]
    shutil.rmtree(contested.root)
    nowhere("restore", "backup", "again")
    again = type(contested)(tmp_path / "again")
    audit = again("audit", "verify")
    assert (audit["head"], audit["checked"]["photos"]) == (head, 40)
    assert again("retrain", "--set", "seed=1")["models"][0]["version"] == 2
    again.approve(2)
    assert again.aliases() == {"champion": 2}
    assert again.shell("git", "status", "--porcelain").stdout == ""
