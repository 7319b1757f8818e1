import pytest


@pytest.mark.parametrize("kind", ["fit", "evaluation", "audit", "bench", "crowded", "check"])
def test_loads_offline_without_errors_and_fits_a_phone(browser, pages, kind, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(pages[kind], encoding="utf-8")
    page = browser.new_page(viewport={"width": 360, "height": 740}, offline=True)
    problems, requests = [], []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requests.append(request.url))

    page.goto(file.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")

    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("h1").is_visible()
    page.close()
