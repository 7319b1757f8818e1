import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import torch
import toy

from unconfound.model.storage import load_model

SCRIPT = Path(__file__).with_name("two_processes.py")


def test_two_processes_on_loopback_match_one(tmp_path):
    toy.write_folder(tmp_path / "data", *toy.bars(count=24))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}", str(SCRIPT), str(tmp_path)]
    environment = os.environ | {
        "PYTHONPATH": str(SCRIPT.parents[1]),
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "CUDA_VISIBLE_DEVICES": "",
    }
    done = subprocess.run(launch, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-3000:]

    alone = runpy.run_path(str(SCRIPT))["train_all"]()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=2e-4, rtol=1e-3)
    assert load_model(tmp_path / "model").record.to_json()["job"]["processes"] == 2
