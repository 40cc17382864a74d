"""The workspace's Great Expectations project, changed as its users would."""

import json
import zipfile

import pytest
from PIL import Image, ImageFilter

from tasks.operations.scheduling import inbox
from tests.drawing import patches, save, scene, write
from tests.sites import ENGINEER, REVIEWER, THIRD, restored

SUITE = "gx/expectations/tiny.json"


def project(site):
    import great_expectations as gx

    return gx.get_context(mode="file", project_root_dir=site.root)


def add(site, kind, suite=SUITE, severity="critical", **kwargs):
    content = json.loads((site.root / suite).read_text())
    content["expectations"].append({"type": kind, "kwargs": kwargs, "severity": severity})
    write(site.root / suite, content)


def quarantined(report):
    return {file["path"]: file["reason"] for file in report["files"] if file["status"] == "quarantined"}


@pytest.fixture
def with_a_wide_photo(tmp_path):
    folder = patches(tmp_path / "more", 5, seed=1)
    save(
        folder / "red/<b>wide.png",
        Image.open(folder / "red/0.png").resize((48, 24), Image.Resampling.NEAREST).rotate(180),
    )
    return folder


def test_a_users_own_expectation_quarantines_a_photo_and_lineage_shows_it(trained, with_a_wide_photo, tmp_path):
    import great_expectations.expectations as gxe

    narrow = gxe.ExpectColumnValuesToBeBetween(column="width", max_value=30, description="narrow photos")
    project(trained).suites.get("tiny").add_expectation(narrow)
    reason = "it fails narrow photos (at most 30): its width is 48"
    assert quarantined(trained("ingest", "tiny", with_a_wide_photo, actor=THIRD)) == {"red/<b>wide.png": reason}
    assert trained.git("status", "--porcelain") == ""
    trained("retrain")

    lineage = trained("lineage", "tiny", 2)
    event = lineage["data"][-1]
    assert (event["quarantined"], lineage["authors"]) == ({"red/<b>wide.png": reason}, [ENGINEER, THIRD])
    assert (event["suite_run"]["met"], event["suite_run"]["checked"], lineage["suite_run"]["met"]) == (5, 6, 5)
    stored = json.loads(trained.workspace.store.get(event["suite_run"]["result_sha256"]))
    assert [one["result"]["unexpected_index_list"] for one in stored["results"] if not one["success"]] == [
        ["red/<b>wide.png"]
    ]
    assert "is an author" in trained.refused(5, "approve", "tiny", 2, "--reason", "mine", actor=THIRD)
    assert len(project(trained).validation_results_store.list_keys()) == 4

    trained("audit", "export", "tiny", 2, "--out", tmp_path / "bundle.zip")
    assert f"gx/{event['suite_run']['suite_sha256']}.json" in zipfile.ZipFile(tmp_path / "bundle.zip").namelist()
    write(trained.workspace.store.folder / event["suite_run"]["result_sha256"], "{}")
    assert "was altered" in trained.run("audit", "verify").value["faults"][0]


def test_a_limit_that_is_changed_with_the_api_holds_and_outlasts_upgrades_and_backups(empty, nowhere, tmp_path):
    soft = save(tmp_path / "soft/normal/a.png", scene().filter(ImageFilter.GaussianBlur(12))).parents[1]
    assert "it needs 0.09" in quarantined(empty.run("validate", "tower", soft).value)["normal/a.png"]
    (sharpness,) = [one for one in project(empty).suites.get("tower").expectations if one.column == "sharpness"]
    sharpness.min_value = 0.001
    sharpness.save()
    assert quarantined(restored(empty, tmp_path)("validate", "tower", soft)) == {}
    (empty.root / "gx/expectations/raindrop.json").unlink()
    assert empty("ingest", "tower", soft)["added"] == 1
    assert (empty.root / "gx/expectations/raindrop.json").exists()
    assert quarantined(empty("validate", "tower", soft)) == {}
    assert nowhere.run("validate", "tower", soft).status == 3


def test_saving_a_suite_unchanged_makes_no_author(trained):
    project(trained).suites.get("tiny").save()
    assert SUITE in trained.git("status", "--porcelain")
    trained("gate", "tiny", 1, actor=REVIEWER)
    trained.approve(1)


@pytest.mark.parametrize(
    ("kind", "kwargs", "failing"),
    [
        ("expect_column_values_to_be_in_set", {"column": "label", "value_set": ["red"]}, 210),
        ("expect_column_values_to_not_be_null", {"column": "camera"}, 420),
        ("expect_column_pair_values_a_to_be_greater_than_b", {"column_A": "width", "column_B": "height"}, 420),
        ("expect_multicolumn_sum_to_equal", {"column_list": ["width", "height"], "sum_total": 1}, 420),
        ("expect_column_values_to_be_in_set", {"column": "label", "value_set": ["red"], "mostly": 0.4}, 0),
        (
            "expect_column_values_to_be_between",
            {"column": "width", "min_value": 99, "row_condition": 'label=="red"', "condition_parser": "pandas"},
            210,
        ),
    ],
)
def test_every_row_that_fails_is_quarantined_however_many(empty, tmp_path, kind, kwargs, failing):
    add(empty, kind, **kwargs)
    assert len(quarantined(empty.run("validate", "tiny", patches(tmp_path / "many", 210)).value)) == failing


def test_an_expectation_on_the_whole_refuses_and_a_warning_only_tells(empty, delivery):
    add(empty, "expect_column_values_to_not_be_null", severity="warning", column="camera")
    report = empty("validate", "tiny", delivery)
    assert (quarantined(report), "Only a warning: 40 photos fail" in report["notes"][0]) == ({}, True)
    add(empty, "expect_table_row_count_to_be_between", min_value=100)
    assert "min_value=100): it has 40" in empty.run("ingest", "tiny", delivery).value["refusal"]


@pytest.mark.parametrize(
    ("kind", "kwargs", "says"),
    [
        ("expect_column_values_to_be_between", {"column": "sharpnes", "min_value": 1}, "Did you mean 'sharpness'"),
        ("expect_column_values_to_be_betwen", {"column": "width", "min_value": 1}, "expectation 6 is not valid"),
        ("expect_column_values_to_be_between", {"column": "width", "min_valeu": 1}, "expectation 6 is not valid"),
        ("expect_column_values_to_be_between", {"column": "label", "min_value": 1}, "could not be checked"),
        ("expect_column_values_to_be_between", {"column": "width", "min_value": {"$PARAMETER": "x"}}, "not be checked"),
    ],
)
def test_an_expectation_that_cannot_be_checked_stops_the_ingest(empty, delivery, kind, kwargs, says):
    add(empty, kind, **kwargs)
    error = empty.run("ingest", "tiny", delivery).value
    assert (error["status"], SUITE in error["error"], says in error["error"]) == (2, True, True), error


@pytest.mark.parametrize("content", ["{", "[]", '{"name": "tiny"}', '{"expectations": [3]}'])
def test_a_broken_suite_is_named_and_not_blamed_on_the_inbox(empty, content):
    from tasks.core.errors import SuiteError

    patches(empty.root / "inbox/tiny/monday", 2)
    write(empty.root / SUITE, content)
    with pytest.raises(SuiteError, match=SUITE):
        inbox.take_in(empty.workspace, "tiny/monday")


def test_the_data_sets_suite_can_stop_a_retrain_that_has_nothing_else_new(trained):
    trained("retrain")
    trained.edit("gx/expectations/tiny_dataset.json", '"min_value": 4', '"min_value": 15')
    assert "it needs 1 more blue in train, 1 more red in train" in trained.run("retrain").value["failures"][0]["error"]


def test_no_suite_lets_a_split_go_without_a_class(prefect, empty, tmp_path):
    write(empty.root / "gx/expectations/tiny_dataset.json", {"name": "tiny_dataset", "expectations": []})
    empty("ingest", "tiny", patches(tmp_path / "few", 10), "--split", "train")
    assert "1 more blue in test" in empty.refused(3, "retrain")


def test_data_docs_show_each_validation_and_load_nothing(trained, with_a_wide_photo, tmp_path, browser):
    add(trained, "expect_column_values_to_not_match_regex", column="path", regex="<b>")
    trained("ingest", "tiny", with_a_wide_photo)
    site = restored(trained, tmp_path)
    page, requested = browser.new_page(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"file://{site('data-docs')['index']}")
    page.get_by_role("link", name="ingest more").click()
    assert "Failed" in page.inner_text("main")
    assert (page.inner_text("main").count("red/<b>wide.png"), page.locator("main b").count()) == (2, 0)
    page.get_by_role("link", name="All suites").click()
    page.get_by_role("link", name="tower", exact=True).click()
    assert "0.09" in page.inner_text("main")
    assert {url.partition(":")[0] for url in requested} == {"file"}
    assert site.git("status", "--porcelain") == ""
    project(site).build_data_docs()
    assert not [page for page in (site.root / "gx").rglob("*.html") if "<script" in page.read_text()]
