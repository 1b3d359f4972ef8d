"""Device memory, as far as it can be tested without a GPU. `make gpu-check` has the rest."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from parties import at_once, free_address

from muster import _tensor

ROOT = Path(__file__).parents[2]


def test_device_arrays_on_the_doubles():
    doubles, masters = ROOT / ".tools/doubles", [free_address(), free_address()]
    assert (doubles / "libnccl.so.2").exists(), "run `make nccl-double`"

    def run(rank):
        variables = {"LD_LIBRARY_PATH": str(doubles), "MUSTER_NCCL_LIBRARY": str(doubles / "libnccl.so.2"), "CUDA_VISIBLE_DEVICES": rank}
        subprocess.run([sys.executable, Path(__file__).with_name("device_rank.py"), rank, *masters], env=os.environ | variables, check=True)

    at_once(run, "01")


def test_cache_transfers_wait_for_the_stream():
    variables = {"LD_LIBRARY_PATH": str(ROOT / ".tools/doubles")}
    subprocess.run([sys.executable, Path(__file__).with_name("device_cache.py")], env=os.environ | variables, check=True)


def test_torch_is_asked_for_the_current_stream_of_each_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream={0: 0, 3: 0xABC0}[device]))
    views = [_tensor.view("t", torch.ones(1)) for _ in range(4)]
    for view, device in zip(views, [3, None, 0, 3], strict=True):
        view.device = device
    assert _tensor.streams(views) == [(0, 1), (3, 0xABC0)]  # CUDA's own name for the default stream is 1.


def test_the_script_of_gpu_check_runs_on_the_host():
    printed = subprocess.check_output([sys.executable, ROOT / "test/gpu/check/torch_tensors.py", "cpu"], text=True)
    assert "on cpu, over tcp and shm" in printed
