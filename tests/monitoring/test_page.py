"""The live page and the saved one, in Chromium."""

import contextlib
import os

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from driftd import Learner
from support import driftd, linear_records, read_lines, wait_for, write_lines
from support.servers import serving
from support.workers import as_messages

pytestmark = pytest.mark.slow

KEY, FEATURE = "</script><b>" + "k" * 200, '<img src="http://127.0.0.1:1/x" onerror="alert(1)">'
RECORDS = [
    {"k": KEY if r["k"] == "k0" else r["k"], FEATURE: r["a"], "t": 1767225600 + 600 * n, "y": r["y"]}
    for n, r in enumerate(linear_records(1500, keys=3))
]


@pytest.fixture
def visit(program):
    """On leaving a page, nothing but its own server may have been asked, and nothing may have gone wrong."""

    @contextlib.contextmanager
    def opened(address, width=1280, **options):
        page, events = browser.new_page(viewport={"width": width, "height": 900}, **options), []
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda what: events.append(str(what)))
        page.on("request", lambda request: request.url.startswith(address) or events.append(request.url))
        page.goto(address)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("img").count() == 0 and events == []

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program("chromium")) as browser:
        yield opened


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_a_key_is_found_by_keyboard_and_shows_its_own_figures(visit, tmp_path, width, scheme):
    options = ["--key", "k", "--time", "t", "--horizon", "1h,2h", "--predictions", tmp_path / "out"]
    driftd("replay", write_lines(tmp_path / "in.jsonl", RECORDS), *options, "--report", tmp_path / "report.html")
    pairs = zip(read_lines(tmp_path / "out"), RECORDS, strict=True)
    lines, labels = zip(*((line, r["y"]) for line, r in pairs if r["k"] == KEY and line["prediction"]), strict=True)
    with visit((tmp_path / "report.html").as_uri(), width, color_scheme=scheme) as page:
        page.fill("#search", "SCRIPT")
        page.locator("#key-rows button").press("Enter")
        name, count, error, *_ = page.locator("#key-rows td").all_inner_texts()
        assert (name, int(count)) == (KEY, len(labels))
        assert float(error) == pytest.approx(
            np.abs([line["prediction"] for line in lines] - np.array(labels)).mean(), 1e-3
        )
        drawn = {trace["name"]: trace for trace in page.evaluate("document.getElementById('key-chart').data")}
        assert drawn["label"]["y"] == pytest.approx(labels, rel=1e-4)
        assert drawn["forecast"]["y"] == pytest.approx([f["prediction"] for f in lines[-1]["forecasts"]], rel=0.05)
        assert drawn["forecast"]["x"][0][:19] == lines[-1]["forecasts"][0]["time"][:19]
        assert FEATURE in page.inner_text("body")


def test_a_worker_shows_its_page(visit, kafka, start_worker):
    kafka.send(topic := kafka.topic(), as_messages(RECORDS, "k"))
    worker = start_worker(topic, "--key", "k", "--time", "t")
    wait_for(lambda: worker.total("driftd_records_total") == len(RECORDS))
    with visit(f"http://{worker.address}/", 390) as page:
        assert "The model is better than" in page.inner_text(".verdict")
        assert page.inner_text("#found") == "3 of 3 keys"


def test_a_server_tries_a_record_and_keeps_its_page_private(visit, tmp_path):
    learner = Learner(model="ttmp")
    for record in RECORDS[:200]:
        learner.learn_one({FEATURE: record[FEATURE]}, record["y"])
    learner.save(model := tmp_path / "model")
    with serving(tmp_path / "log", model) as server, visit(f"http://127.0.0.1:{server.port}/", 390) as page:
        page.fill("input", "0.5")
        page.keyboard.press("Enter")
        page.get_by_text(f"{learner.predict_one({FEATURE: 0.5})}"[:8]).wait_for()
        assert server.request("GET", "/", headers={"Host": "elsewhere.example"}).status == 404
        assert server.request("HEAD", "/").status == 200
    with serving(tmp_path / "log", model, env=os.environ | {"DRIFTD_SERVE_TOKEN": "open"}) as server:
        passwords = ({}, {"Authorization": "Basic OnNodXQ="}, {"Authorization": "Basic Om9wZW4="})
        assert [server.request("GET", "/", headers=given).status for given in passwords] == [401, 401, 200]
