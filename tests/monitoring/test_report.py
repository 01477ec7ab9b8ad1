import pytest
from playwright.sync_api import sync_playwright

from support import driftd, linear_records, write_lines

KEY, FEATURE = "<script>", '<img src="http://127.0.0.1:1/x" onerror="alert(1)">'


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_in_a_browser(program, tmp_path, task):
    records = [
        {"k": KEY, FEATURE: r["a"], "y": r["y"] if task == "regression" else f"</svg><b>{r['y'] > 10}"}
        for r in linear_records(1000)
    ]
    report, events = tmp_path / "report.html", []
    driftd(
        "replay",
        write_lines(tmp_path / "in.jsonl", records),
        "--key",
        "k",
        "--task",
        task,
        "--report",
        report,
    )
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium")) as browser,
    ):
        page = browser.new_page()
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: events.append(request.url))
        page.goto(report.as_uri())
        assert events == [report.as_uri()]
        assert page.locator("script, img").count() == 0
        assert page.locator("td", has_text=KEY).count() >= 1
        assert FEATURE in page.inner_text("body")
        assert page.locator("svg").count() >= 5


def test_its_size_is_bounded(tmp_path):
    sizes = []
    for count in 0, 1, 7000, 112_000:
        file = write_lines(tmp_path / "in.jsonl", linear_records(count, keys=50))
        driftd("replay", file, "--key", "k", "--model", "ttmp", "--report", tmp_path / "report.html")
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[3] < 1.3 * sizes[2] < 100_000
