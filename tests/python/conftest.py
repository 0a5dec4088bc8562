from __future__ import annotations

import shutil
import subprocess

import pytest

from places import Place


@pytest.fixture(params=["numpy", "torch-cpu", "torch-cuda"])
def place(request) -> Place:
    return Place(request.param)


@pytest.fixture(params=["torch-cpu", "torch-cuda"])
def torch_place(request) -> Place:
    return Place(request.param)


@pytest.fixture
def gpu_place() -> Place:
    return Place("torch-cuda")


@pytest.fixture(scope="session")
def gpu() -> str:
    """The `device` of an LLM on a GPU."""
    from llm_support import load

    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        pytest.skip("there is no GPU")
    try:
        load(device="cuda").close()
    except ValueError as error:
        if "has no GPU" not in str(error):
            raise
        pytest.skip(str(error))
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request) -> str:
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")
