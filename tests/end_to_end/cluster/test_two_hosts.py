"""A job across two network namespaces, each with a host name of its own, joined by a virtual cable."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAM, TINY, choices_of, finish, greedy_request, read_expected, start, to_lines
from watched_job import watched_job

pytestmark = pytest.mark.serial

ADDRESSES = {"left": "192.0.2.1", "right": "192.0.2.2"}


def namespace(host):
    return f"infer_dist-{os.getpid()}-{host}"


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True, text=True)


@pytest.fixture
def launcher():
    """mpirun on the left host, for two ranks there and one on the right."""
    if not shutil.which("ip") or not shutil.which("unshare"):
        pytest.skip("two hosts need ip and unshare")
    made = []
    try:
        try:
            subprocess.run(["unshare", "--uts", "true"], check=True, capture_output=True, text=True)
            for host in ADDRESSES:
                ip("netns", "add", namespace(host))
                made.append(host)
            far_end = ["peer", "name", "cable", "netns", namespace("right")]
            ip("-n", namespace("left"), "link", "add", "name", "cable", "type", "veth", *far_end)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces: {error.stderr.strip()}")
        for host, address in ADDRESSES.items():
            ip("-n", namespace(host), "address", "add", f"{address}/24", "dev", "cable")
            for device in "lo", "cable":
                ip("-n", namespace(host), "link", "set", device, "up")

        # mpirun calls it in the place of ssh, with an address and a command for the shell.
        login = Path("login").absolute()
        login.write_text(
            f"#!/bin/sh\nshift\nexec ip netns exec {namespace('right')} "
            'unshare --uts sh -c "hostname right; $*"\n'
        )
        login.chmod(0o755)
        on_the_left = ["ip", "netns", "exec", namespace("left"), "unshare", "--uts"]
        on_the_left += ["sh", "-c", 'hostname left && exec "$@"', "sh"]
        options = ["--host", "{left}:2,{right}:1".format(**ADDRESSES), "--bind-to", "none", "-np", 3]
        settings = {"plm_rsh_agent": login, "pml": "ob1", "btl": "self,tcp", "mpi_yield_when_idle": 1}
        options += [word for setting in settings.items() for word in ("--mca", *setting)]
        yield [*on_the_left, "mpirun", *options]
    finally:
        for host in made:
            ip("netns", "delete", namespace(host))


@pytest.mark.parametrize(
    ("flags", "layout"),
    [(["-tp", 3], "-tp 3 -pp 1 -dp 1"), (["-pp", 3], "-tp 1 -pp 3 -dp 1"), ([], "-tp 1 -pp 1 -dp 3")],
)
def test_a_job_spans_two_hosts(launcher, flags, layout):
    cases = read_expected(TINY / "expected.json")["cases"]
    Path("requests.jsonl").write_text(to_lines(map(greedy_request, cases)))
    job = [PROGRAM, "--model", TINY, "--device", "cpu", "-i", "requests.jsonl", "-o", "results.jsonl"]
    with start([*launcher, *job, *flags]) as process:
        log = finish(process).stderr
    assert "rank 1 on left" in log and "rank 2 on right" in log
    assert f"layout: {layout}" in log
    assert "warning" not in log
    results = choices_of(Path("results.jsonl").read_text())
    assert [choices[0]["token_ids"] for choices in results] == [case["greedy"] for case in cases]


def test_a_cut_link_ends_the_ranks_on_both_sides(launcher):
    with watched_job(3, "-tp", 3, launcher=launcher, deadline=3) as job:
        job.wait_for_results()
        ip("-n", namespace("right"), "link", "set", "cable", "down")
        left, right = job.errors_once_ended()
        ip("-n", namespace("right"), "link", "set", "cable", "up")  # so that mpirun can end its daemon
    assert left.startswith("rank 2 on right gave no sign of life")
    assert "the link from left is down" in left
    assert "the link from right is down" in right
