"""What `cmake --install` and `cpack` make, used away from the checkout."""

import re
import shutil
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from harness import BUILD, ROOT, choices_of, finish, mpirun, start

pytestmark = pytest.mark.skipif(
    not (BUILD / "libinfer_dist.so").exists() or not (BUILD / "cmake_install.cmake").exists(),
    reason="this is no build folder with the library",
)
EXAMPLES = "share/doc/infer_dist/examples"


def call(*command):
    with start(command) as process:
        return finish(process).stdout


def check_writes_parquet(prefix, model):
    table = ["-i", prefix / EXAMPLES / "reviews.csv", "--template", "{{ text }}", "--max-tokens", 1]
    with start(
        [prefix / "bin/infer_dist", *model, *table, "-o", "out.parquet"], env={"LD_DEBUG": "files"}
    ) as process:
        loaded = re.findall(
            r"calling init: (.*/lib(?:infer_dist_arrow|arrow|parquet)\.so.*)", finish(process).stderr
        )
    assert pq.read_metadata("out.parquet").num_rows == 6
    # Arrow from a module or conda stays where it is, but nothing may come from a wheel or from the build.
    assert len(loaded) == 3 and not [path for path in loaded if "/pyarrow/" in path or str(BUILD) in path]


def check_runs_a_job(prefix):
    examples = prefix / EXAMPLES
    job = ["--model", examples / "tiny-llama", "--device", "cpu", "-i", examples / "requests.jsonl"]
    call(*mpirun(2), prefix / "bin/infer_dist", *job, "-o", "results.jsonl")
    assert len(choices_of(Path("results.jsonl").read_text())) == 5
    if (BUILD / "libinfer_dist_arrow.so").exists():
        check_writes_parquet(prefix, job[:4])


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after the install, to a name with a space."""
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "my prefix")


def library_in(prefix):
    (library,) = prefix.glob("lib*/**/libinfer_dist.so")
    return library


def test_the_installed_program_runs_a_job(prefix):
    check_runs_a_job(prefix)


def test_nothing_points_back_at_the_build(prefix):
    texts = [path.read_text() for path in prefix.rglob("*.cmake")]
    texts += [call("readelf", "--dynamic", path) for path in (prefix / "bin/infer_dist", library_in(prefix))]
    assert len(texts) > 2
    assert not [text for text in texts if str(ROOT / "include") in text or str(BUILD) in text]


def test_only_the_documented_interface_is_installed(prefix):
    headers = {path.name for path in prefix.rglob("*.h")}
    assert headers == {"attention.h", "attention_spec.h", "attention_tensors.h", "session.h", "tensor.h"}
    symbols = call("nm", "--dynamic", "--defined-only", "--demangle", library_in(prefix)).splitlines()
    names = {re.match(r"\w+ \w (?:infer_dist::)?(\w+)", symbol)[1] for symbol in symbols}
    functions = {"dense_view", "equal_sequences", "merge", "packed_sequences", "run_session", "swap_axes"}
    assert names == {"Attention", *functions}


def test_the_examples_build_against_it(prefix):
    call("cmake", "-S", prefix / EXAMPLES, "-B", "built", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", "built", "--parallel", 2)
    assert call("built/paged_attention") == "1 1.5 3 5\n"
    results = call(
        *mpirun(2), "built/session", "--model", prefix / EXAMPLES / "tiny-llama", "--device", "cpu"
    )
    assert [len(choices) for choices in choices_of(results)] == [1, 2]


def pack(generator, pattern):
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", Path.cwd())
    (package,) = Path.cwd().glob(pattern)
    return package


def test_the_archive_runs_a_job():
    with tarfile.open(pack("TGZ", "infer_dist-*.tar.gz")) as archive:
        (top,) = {Path(name).parts[0] for name in archive.getnames()}
        call("tar", "-xf", archive.name)
    check_runs_a_job(Path(top))


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="Debian's tools are not installed")
def test_the_debian_package_names_what_it_needs_and_runs_a_job():
    package = pack("DEB", "infer-dist_*.deb")
    needs = call("dpkg-deb", "--field", package, "Depends")
    assert "openmpi-bin" in needs and "libc6" in needs
    call("dpkg-deb", "--extract", package, "root")
    check_runs_a_job(Path("root/usr"))
