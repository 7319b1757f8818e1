import http.client
import io
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import tifffile
from PIL import Image
from released.released_inputs import HERE, IMAGES, OTHER_IMAGES

from unconfound import commands
from unconfound.server import Limits
from unconfound.server.model import ServedModel

GOOD = (IMAGES / "bar-0.png").read_bytes()
TOKEN = "a-token-of-some-length"
TIGHT = Limits(
    max_megabytes=0.05, max_files=3, max_megapixels=0.01, max_queue=2, max_upload_seconds=1
)


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def url(start, model):
    return start(model)


@pytest.fixture(scope="module")
def tight(start, model):
    return start(model, limits=TIGHT)


def form(*files):
    return [("file", file if isinstance(file, tuple) else ("a.png", file)) for file in files]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def test_the_answers_are_those_of_predict(start, client, tmp_path):
    deep, exif = np.array(Image.open(OTHER_IMAGES / "deep/bar.png")), Image.Exif()
    exif[0x0112] = 6
    Image.open(IMAGES / "bar-0.png").save(tmp_path / "turned.jpg", exif=exif)
    tifffile.imwrite(tmp_path / "deep.tif", deep, photometric="miniswhite")
    (tmp_path / "deep.png").write_bytes(png(deep))
    paths, model = sorted(tmp_path.iterdir()), HERE / "format-2/pixels-deep"
    expected = commands.predict(model, paths, details=True, probabilities=True).columns()

    files = form(*((path.name, path.read_bytes()) for path in paths))
    rows = client.post(f"{start(model)}/predict?probabilities=true", files=files).json()
    assert [list(row) for row in rows] == [list(expected)] * len(paths)
    expected["path"] = [path.name for path in paths]
    for heading, values in expected.items():
        assert [row[heading] for row in rows] == pytest.approx(list(values), abs=1e-5)


def test_a_bad_file_gets_its_own_error_beside_the_answers(client, tight, odd_classes):
    large = png(np.zeros((101, 100), np.uint8))
    for bad, reason in [
        (GOOD[:200], "damaged"),
        (b"", "empty"),
        (b"some text", "not a JPEG"),
        (large, "limit of 0.01 megapixels"),
    ]:
        response = client.post(f"{tight}/predict", files=form(GOOD, ("<b>é.png", bad), GOOD))
        first, second, third = response.json()
        assert response.status_code == 200 and first == third and first["label"] in odd_classes
        assert list(second) == ["path", "error"] and second["path"] == "<b>é.png"
        assert reason in second["error"]


def test_nothing_that_a_request_names_is_opened_and_nothing_is_kept(
    client, url, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / "cache"))
    path = str(IMAGES / "bar-0.png")
    for request in ({"data": {"file": path}}, {"json": {"file": path}}, {}):
        response = client.post(f"{url}/predict", **request)
        assert response.status_code == 400 and "form files named 'file'" in response.text
    noise = png(np.random.default_rng(0).integers(256, size=(640, 640, 3), dtype=np.uint8))
    files = form((path, b""), ("list.txt", path.encode()), (str(tmp_path / "kept.png"), noise))
    rows = client.post(f"{url}/predict", files=files).json()
    assert ["error" in row for row in rows] == [True, True, False]
    assert not list(tmp_path.iterdir())


def test_requests_past_a_limit_are_refused(client, tight):
    response = client.post(f"{tight}/predict", files=form(*[GOOD] * 4))
    assert response.status_code == 400 and "files is 3" in response.text
    request = client.build_request("POST", f"{tight}/predict", files=form(bytes(60_000)))
    kind = {"Content-Type": request.headers["Content-Type"]}
    for body in (request.read(), iter([request.read()])):  # with a length, and without
        response = client.post(request.url, content=body, headers=kind)
        assert response.status_code == 413 and "0.05 MB" in response.text
    assert client.post(request.url, content=b"no form", headers=kind).status_code == 400
    assert client.post(f"{tight}/predict", files=form(*[GOOD] * 3)).status_code == 200


@pytest.mark.parametrize(("length", "status"), [(10**9, 413), (1000, 408)])
def test_a_body_that_never_comes_is_not_waited_for(tight, length, status):
    connection = http.client.HTTPConnection(tight.removeprefix("http://"), timeout=60)
    headers = {"Content-Length": length, "Content-Type": "multipart/form-data; boundary=b"}
    connection.request("POST", "/predict", headers=headers)
    assert connection.getresponse().status == status
    connection.close()


def test_a_full_queue_tells_others_to_come_back(client, tight, monkeypatch):
    row, arrived, go_on = ServedModel.row, threading.Semaphore(0), threading.Event()

    def held(*arguments):
        arrived.release()
        go_on.wait(60)
        return row(*arguments)

    def ask():
        return client.post(f"{tight}/predict", files=form(GOOD))

    monkeypatch.setattr(ServedModel, "row", held)
    with ThreadPoolExecutor(2) as pool:
        admitted = [pool.submit(ask) for _ in range(2)]
        assert arrived.acquire(timeout=60) and arrived.acquire(timeout=60)
        refused, health = ask(), client.get(f"{tight}/health")
        go_on.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert health.json() == {"status": "ok"}
    assert [one.result().status_code for one in admitted] == [200, 200]
    assert ask().status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1234", "Origin": "http://localhost:1234"}, 200),
        ({"Host": "[::1]:1234"}, 200),
        ({"Host": "localhost"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example:80"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1234", "Origin": "http://localhost:4321"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_without_a_token_other_hosts_and_sites_are_refused(client, url, headers, status):
    assert client.post(f"{url}/predict", files=form(GOOD), headers=headers).status_code == status
    assert client.get(url, headers=headers).status_code == status


def test_with_a_token_only_the_health_check_is_open(start, client, model):
    url = start(model, token=TOKEN)
    assert client.get(f"{url}/health").status_code == 200
    for path in ("/", "/openapi.json", "/?token=é", f"/?token={TOKEN[:-1]}"):
        assert client.get(url + path).status_code == 401
    assert client.get(f"{url}/?token={TOKEN}").status_code == 200
    for token, status in (("wrong", 401), (TOKEN, 200)):
        headers = {"Authorization": f"Bearer {token}", "Host": "lab.example"}
        response = client.post(f"{url}/predict", files=form(GOOD), headers=headers)
        assert response.status_code == status


def test_the_description_gives_the_form_and_the_refusals(client, url):
    described = client.get(f"{url}/openapi.json").json()["paths"]["/predict"]["post"]
    assert (
        "file" in described["requestBody"]["content"]["multipart/form-data"]["schema"]["required"]
    )
    assert described["responses"].keys() >= {"200", "413", "503"}
