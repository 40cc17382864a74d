import json
import os
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.sites import REVIEWER

MARKUP = "<b id=injected>fine</b>"


@pytest.fixture
def url(contested):
    command, variables = ["linewarden", "review", "--json"], os.environ | {"GIT_AUTHOR_EMAIL": REVIEWER}
    with subprocess.Popen(command, cwd=contested.root, env=variables, stdout=subprocess.PIPE) as server:
        yield json.loads(b"".join(server.stdout.readline() for _ in range(3)))["url"]
        server.terminate()


@pytest.fixture
def page(url, browser):
    page = browser.new_page()
    page.goto(url)
    return page


def test_a_reviewer_approves_and_rolls_back(page, contested):
    page.get_by_role("link", name="Review tiny 2").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("no worse than the champion")
    page.wait_for_load_state("load")
    assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_role("button", name="Approve").click()
    assert contested.standing == (1, 2)
    page.get_by_label("Reason").fill(MARKUP)
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_text(MARKUP)).to_be_visible()
    assert contested.standing == (2, None)

    page.get_by_role("link", name="History").click()
    page.get_by_text("Roll back tiny 2").click()
    page.get_by_label("Reason").fill("false alarms")
    page.get_by_role("button", name="Roll back now").click()
    expect(page.get_by_text("rolled back")).to_be_visible()
    assert contested.standing == (1, None)


def test_a_reviewer_cannot_approve_a_report_they_did_not_see_but_can_reject(page, contested):
    page.get_by_role("link", name="Review tiny 2").click()
    page.get_by_label("Reason").fill("fine")
    contested("gate", "tiny", 2)
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("gated again after you opened it")).to_be_visible()
    page.go_back()
    page.get_by_label("Reason").fill("not convinced")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("not convinced")).to_be_visible()
    assert contested.standing == (1, None)


def test_the_pages_need_the_token_the_host_and_the_origin(url, contested):
    base, form = f"http://{urlsplit(url).netloc}", {"to": "none", "reason": "x"}
    with httpx.Client(base_url=base, trust_env=False, follow_redirects=True, timeout=60) as client:
        assert [client.get(path).status_code for path in ("/", "/?token=wrong", url)] == [403, 403, 200]
        assert client.get("/", headers={"Host": "other.example"}).status_code == 403
        for origin in ({}, {"Origin": "http://other.example"}, {"Origin": "null"}):
            assert client.post("/rollback/tiny/1", data=form, headers=origin).status_code == 403
        assert client.get(f"/review/tiny/2/{'0' * 64}/0/candidate").status_code == 404
        assert "tiny 2" in client.get("/trace", params={"photo": "first"}).text
        assert "is no file" in client.get("/trace", params={"photo": "params.yaml"}).text
        assert "Stage modern" in client.get("/lineage/tiny/1").text
    assert contested.standing == (1, 2)
