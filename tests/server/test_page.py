"""The page, in a real browser."""

import csv
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from released.released_inputs import IMAGES, OTHER_IMAGES

from unconfound import commands
from unconfound.server import Limits

TOKEN = "a-token-of-some-length"
GOOD, UNFAMILIAR = OTHER_IMAGES / "usual.png", OTHER_IMAGES / "noise.png"
ODD_NAME = "=<img src=x onerror=alert(2)>" + "long" * 30 + ".png"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""

expect.set_options(timeout=60_000)


@contextmanager
def opened(browser, link, **options):
    """The page must raise no error, open no dialog, and ask nothing of another place."""
    page, problems, requests = browser.new_page(**options), [], []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("console", lambda line: "503" in line.text or problems.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    page.on("filechooser", lambda _: None)  # A listener takes a moment to reach the browser.
    page.goto(link)
    yield page
    assert problems == []
    assert all(url.removeprefix("blob:").startswith(link.partition("/?")[0]) for url in requests)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()


def upload(path, name=None, cut=None):
    return {"name": name or path.name, "mimeType": "image/png", "buffer": path.read_bytes()[:cut]}


def saved_rows(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as CSV").press("Enter")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_good_damaged_and_unfamiliar_images_by_keyboard_on_a_narrow_screen(
    browser, start, model, odd_classes
):
    paths = [GOOD, UNFAMILIAR, *sorted(IMAGES.iterdir())]
    expected = commands.predict(model, paths, details=True)
    files = [upload(GOOD, ODD_NAME), *map(upload, paths[1:]), upload(GOOD, "cut.png", cut=200)]
    with opened(browser, start(model), viewport={"width": 320, "height": 640}) as page:
        page.keyboard.press("Tab")
        expect(page.get_by_role("button", name="Choose images")).to_be_focused()
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Enter")
        chooser.value.set_files(files)
        expect(page.get_by_role("status")).to_contain_text("1 could not be read")
        expect(page.locator(".answer")).to_have_text([*expected.labels, "No answer"])
        assert all(name in page.locator("#task").inner_text() for name in odd_classes)
        good, unfamiliar, *_, damaged = page.get_by_role("listitem").all_inner_texts()
        assert ODD_NAME in good and "Confidence" in good and "Unfamiliar" not in good
        assert "Unfamiliar" in unfamiliar and "damaged" in damaged

        *rows, last = saved_rows(page)
        for row, wanted in zip(rows, csv.DictReader(expected.to_csv().splitlines()), strict=True):
            assert list(row) == [*wanted, "error"]
            assert all(row[key] == wanted[key] for key in ("label", "second_label", "unfamiliar"))
            assert float(row["confidence"]) == pytest.approx(float(wanted["confidence"]), abs=1e-5)
        assert rows[0]["path"] == f"'{ODD_NAME}" and "damaged" in last["error"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        page.get_by_role("button", name="Clear").press("Enter")
        expect(page.get_by_role("listitem")).to_have_count(0)


def test_many_at_once_past_a_short_queue_with_a_token(browser, start, model):
    url = start(model, token=TOKEN, limits=Limits(max_files=2, max_queue=2, max_megabytes=0.01))
    with opened(browser, f"{url}/?token={TOKEN}") as page:
        page.set_input_files("#files", [upload(GOOD, f"{number}.png") for number in range(40)])
        page.evaluate(DROP, ["dropped.png", list(GOOD.read_bytes())])
        page.evaluate(DROP, ["huge.png", [0] * 10_001])
        expect(page.get_by_role("status")).to_contain_text("41 of 42 answered")
        *rows, huge = saved_rows(page)
    assert [row["path"] for row in rows] == [*(f"{n}.png" for n in range(40)), "dropped.png"]
    assert len({row["label"] for row in rows}) == 1 and "0.01 MB" in huge["error"]
