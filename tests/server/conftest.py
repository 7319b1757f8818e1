import json
import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from released.released_inputs import HERE

from unconfound.server import create_app


@contextmanager
def running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def start():
    """Starts a server for a model on this machine, and gives its address."""
    with ExitStack() as servers:
        yield lambda model, **options: servers.enter_context(running(create_app(model, **options)))


@pytest.fixture(scope="session")
def odd_classes():
    return ["</script><img src=x onerror=alert(1)>", '=1+1, "é"', "$square"]


@pytest.fixture(scope="session")
def model(tmp_path_factory, odd_classes):
    """A small model with a rule for unfamiliar images."""
    folder = shutil.copytree(HERE / "format-2/pixels", tmp_path_factory.mktemp("served") / "shapes")
    description = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(description | {"classes": odd_classes}))
    return folder
