import os
import signal
import socket
import subprocess
import sys

import httpx
import pytest
import toy
from released.released_inputs import HERE, IMAGES

from unconfound import Classifier, UnconfoundError
from unconfound.cli import run
from unconfound.server.run import TOKEN_VARIABLE, link_name, token_for

EXPORTED = HERE / "format-2/exported/model.onnx"
NOT_IN_A_SERVING_INSTALL = ["torch", "transformers", "sklearn", "scipy", "onnx", "jinja2"]


@pytest.mark.skipif(os.name != "posix", reason="sends Ctrl-C as a signal")
def test_an_exported_file_is_served_without_torch_until_interrupted():
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({NOT_IN_A_SERVING_INSTALL})); "
        "from unconfound.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "serve", EXPORTED, "--port=0", "--max-files=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().split()[1]
            assert link.startswith("http://127.0.0.1:")
            files = [("file", (IMAGES / "bar-0.png").read_bytes())]
            with httpx.Client(base_url=link, trust_env=False, timeout=60) as client:
                assert client.post("predict", files=files).json()[0]["confidence"] > 0.3
                assert client.post("predict", files=files * 2).status_code == 400
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_any_address_but_this_machines_gets_a_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    assert token_for("127.0.0.1", None) is token_for("::1", None) is None
    made = {token_for(address, None) for address in ("0.0.0.0", "::", "192.0.2.1")}
    assert len(made) == 3 and all(len(token) >= 16 for token in made)
    for weak in ("", "short", "long enough, but spaced"):
        with pytest.raises(UnconfoundError, match="at least 16"):
            token_for("0.0.0.0", weak)
    monkeypatch.setenv(TOKEN_VARIABLE, "x" * 16)
    assert token_for("0.0.0.0", None) == "x" * 16
    assert link_name("::1", "::1") == "[::1]"
    assert link_name("0.0.0.0", "0.0.0.0") == socket.gethostname()


def test_a_server_that_cannot_start_says_why(tmp_path, capsys):
    Classifier("erm", epochs=1).fit(*toy.blobs(30)).save(tmp_path / "embeddings")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([EXPORTED, "--port", taken.getsockname()[1]], "another --port"),
            ([EXPORTED, "--port=70000"], "another --port"),
            ([EXPORTED, "--port=0", "--max-queue=0"], "above 0"),
            ([tmp_path / "gone", "--port=0"], "no model folder"),
            ([tmp_path / "embeddings", "--port=0"], "embeddings"),
        ]:
            assert run(["serve", *map(str, arguments)]) == 2
            assert cause in capsys.readouterr().err
