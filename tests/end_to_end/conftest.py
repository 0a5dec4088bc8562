import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "private_slurm", "reproducing", "serving", "watched_job")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INFER_DIST_CACHE", str(tmp_path / "tuning"))


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """faults.c, as a library to preload."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    source = Path(__file__).parent / "support/faults.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-fexceptions", source, "-o", library, "-ldl"], check=True)
    return str(library)


@pytest.fixture(scope="session")
def gpu_and_cuda_build():
    from harness import TINY, run_job  # only after it is registered above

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
