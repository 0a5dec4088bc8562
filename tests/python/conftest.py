from __future__ import annotations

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
