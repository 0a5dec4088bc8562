"""Fixtures for all end-to-end tests. Their helpers are in support/, which pyproject.toml puts on the path."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "harness", "private_slurm", "reproducing", "serving", "table_jobs", "watched_job"
)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    """Tests on a GPU are serial, because a job takes most of the GPU's memory."""
    for item in items:
        if "gpu_and_cuda_build" in item.fixturenames:
            item.add_marker(pytest.mark.serial)


@pytest.fixture(scope="session", autouse=True)
def beside_other_workers():
    """Keeps the MPI jobs of pytest-xdist's workers from disturbing each other."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        yield
        return
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # An mpirun that ends removes Open MPI's top folder in TMPDIR, which fails another that is starting.
        patch.setenv("TMPDIR", folder)
        # A waiting rank spins by default, on a core that the rank it waits for may need.
        patch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")
        yield


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and leaves the user's GEMM tuning cache alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INFER_DIST_CACHE", str(tmp_path / "tuning"))


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """Compiles faults.c, and returns the library's path for LD_PRELOAD."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    source = Path(__file__).parent / "support/faults.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-fexceptions", source, "-o", library, "-ldl"], check=True)
    return str(library)


@pytest.fixture(scope="session")
def gpu_and_cuda_build():
    from harness import TINY, run_job  # a top-level import would precede register_assert_rewrite

    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        pytest.skip("there is no GPU")
    refusal = run_job(TINY, [], device="cuda", status=2, env={"CUDA_VISIBLE_DEVICES": ""})
    if "no CUDA support" in refusal.stderr:
        pytest.skip("this build has no CUDA support")


@pytest.fixture
def one_gpu(gpu_and_cuda_build, monkeypatch):
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    if first in ("", "-1"):
        pytest.skip("CUDA_VISIBLE_DEVICES hides the GPUs")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", first)
