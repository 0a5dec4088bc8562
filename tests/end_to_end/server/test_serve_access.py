"""Who gets into `serve`, and who can read its key. Every server here listens on the loopback interface."""

import contextlib
import http.client
import json
import os
import resource
import socket
from pathlib import Path

import pytest

from harness import PATIENCE, PROGRAM, TINY, finish, only_error, run, start
from serving import code_of, started_server

MODEL = ["--model", TINY, "--device", "cpu"]
KEY = "sk-51c0e7aa"
ROUTES = [("/health", None), ("/metrics", None), ("/v1/models", None), ("/tokenize", {"prompt": "a"})]
NOBODY = 65534


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    with started_server(*MODEL, folder=tmp_path_factory.mktemp("server")) as server:
        yield server


def status_for_another_user(server, path, body=None):
    """A socket belongs to the user who made it."""
    if os.geteuid() != 0:
        pytest.skip("acting as another user needs root")
    os.seteuid(NOBODY)
    try:
        theirs = socket.socket()
    finally:
        os.seteuid(0)
    theirs.connect(("127.0.0.1", server.port))
    with server.connect() as connection:
        connection.sock = theirs
        connection.request("POST" if body else "GET", path, body and json.dumps(body), server.headers())
        return connection.getresponse().status


@pytest.mark.parametrize(("path", "body"), ROUTES)
def test_without_a_key_other_users_are_refused(keyless, path, body):
    assert keyless.ask(path, body)[0] == 200
    assert status_for_another_user(keyless, path, body) == 403


@pytest.mark.parametrize(("path", "body"), ROUTES)
def test_without_a_key_web_pages_are_refused(keyless, path, body):
    pages = [{"Origin": origin} for origin in ("https://example.org", "null", "http://localhost:3000")]
    pages += [{"Host": f"{name}:8000"} for name in ("example.org", "127.0.0.1.example", "localhost.example")]
    for headers in pages:
        assert code_of(keyless.ask(path, body, headers)) == (403, "forbidden"), headers


def test_a_tunnel_may_have_another_port_and_address(keyless):
    for host in "localhost:9000", "LOCALHOST", "127.0.0.1:9000", "[::1]:9000":
        assert keyless.ask("/v1/models", headers={"Host": host})[0] == 200, host


def test_the_user_is_known_over_ipv6_too(keyless):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("the loopback interface has no IPv6")
    # Java reaches IPv4 servers through an IPv6 socket.
    with started_server(*MODEL, "--host", "::1") as server:
        for address, port in ("::ffff:127.0.0.1", keyless.port), ("::1", server.port):
            with contextlib.closing(http.client.HTTPConnection(address, port, timeout=PATIENCE)) as client:
                client.request("GET", "/v1/models")
                assert client.getresponse().status == 200


@pytest.mark.parametrize(("flags", "key"), [(["--no-auth"], None), ([], KEY)])
def test_a_key_or_no_auth_lets_others_in(flags, key):
    with started_server(*MODEL, *flags, key=key) as server:
        through_a_proxy = {"Host": "example.org", "Origin": "https://example.org"}
        assert server.ask("/v1/models", headers=server.headers() | through_a_proxy)[0] == 200
        assert status_for_another_user(server, "/v1/models") == 200


def test_it_does_not_listen_beyond_loopback_without_a_key():
    for host in "0.0.0.0", "::":
        refusal = run("serve", *MODEL, "--host", host, env={"INFER_DIST_API_KEY": None}, status=2)
        assert "INFER_DIST_API_KEY, or --no-auth" in only_error(refusal.stderr)
    refusal = run("serve", *MODEL, "--no-auth", env={"INFER_DIST_API_KEY": KEY}, status=2)
    assert "--no-auth contradicts" in only_error(refusal.stderr)


@pytest.mark.parametrize("flags", [["--api-key", KEY], [f"--api-key={KEY}"], ["--api_key", KEY]])
def test_the_key_works_but_is_gone_from_the_command_line(flags):
    with started_server(*MODEL, *flags) as server:
        assert KEY not in Path(f"/proc/{server.ids[0]}/cmdline").read_text()
        assert server.ask("/v1/models")[0] == 401
        assert server.ask("/v1/models", headers={"Authorization": f"Bearer {KEY}"})[0] == 200


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["mpirun", "-np", 1], ["--api-key", KEY]),
        (["mpirun", "-np", 1, "-x", f"INFER_DIST_API_KEY={KEY}"], []),
        (["timeout", PATIENCE], [f"--api-key={KEY}"]),
        (["env", "SLURM_STEP_NUM_TASKS=1"], ["--api-key", KEY]),  # srun is no ancestor of its tasks
    ],
)
def test_a_key_in_the_command_line_of_a_launcher_is_refused(before, after):
    with start([*before, PROGRAM, "serve", *MODEL, "--port", 0, *after]) as process:
        log = finish(process, 2).stderr
    assert "other users can read it" in only_error(log)
    assert KEY not in log


def test_idle_connections_without_the_key_lock_nobody_out():
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    with started_server(*MODEL, key=KEY, preexec_fn=few_files) as server, contextlib.ExitStack() as stack:
        for _ in range(500):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        with server.connect() as connection:
            connection.timeout = 15  # before their deadline would end them
            connection.request("GET", "/v1/models", headers=server.headers())
            assert connection.getresponse().status == 200
