"""Downloads from a hub that these tests run on the loopback interface."""

import contextlib
import hashlib
import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness import MODELS, PROGRAM, finish, run_job, start

FIXTURE = MODELS / "llama_linear"
INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00003.safetensors"
NEEDED = {path.name: path.read_bytes() for path in FIXTURE.iterdir() if path.name != "expected.json"}
COMMIT = "c" * 40
TOKEN = "hf_not_a_real_token"


def etag(data):
    return hashlib.sha256(data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Answers as huggingface.co does: small files by a relative redirect, weights from another origin."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        name = unquote(self.path.rsplit("/", 1)[1])
        hub.requests.append((self.server, self.command, name, self.headers))
        if hub.status:
            self.answer(hub.status, {"Location": self.path})
        elif self.path.startswith("/content/"):
            self.send_content(hub, name)
        elif not self.path.startswith(("/owner/model/resolve/main/", f"/owner/model/resolve/{hub.commit}/")):
            self.answer(404, {"X-Error-Code": "RepoNotFound"})
        elif name not in hub.files:
            self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit})
        else:
            data = hub.files[name]
            headers = {"X-Repo-Commit": hub.commit, "X-Linked-Etag": f'"{hub.etag or etag(data)}"'}
            if name.endswith(".safetensors"):
                location = f"{hub.storage.url}/content/{name}"
                self.answer(302, headers | {"X-Linked-Size": len(data), "Location": location})
            else:
                self.answer(307, headers | {"Location": f"/content/{name}"})

    def send_content(self, hub, name):
        data = hub.files[name] + (hub.surplus if name == SHARD else b"")
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
        headers = {"Content-Length": len(data) - first, "ETag": '"of-the-storage"'}
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
        self.answer(206 if first else 200, headers)
        if self.command == "GET":
            self.wfile.write(data[first : hub.cuts.pop(0) if name == SHARD and hub.cuts else None])
            if name == SHARD and hub.stall.is_set():
                hub.stall.clear()
                hub.stalled.set()
                hub.release.wait(60)

    def answer(self, status, headers):
        self.send_response(status)
        for key, value in ({"Content-Length": 0} | headers).items():
            self.send_header(key, str(value))
        self.end_headers()


class Server(ThreadingHTTPServer):
    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Hub:
    def __init__(self, folder):
        self.files = NEEDED | {"pytorch_model.bin": b"unwanted", "README.md": b"unwanted"}
        self.commit, self.etag, self.status = COMMIT, None, None
        # Faults in sending SHARD. `cuts` are the bytes at which successive transfers end.
        self.cuts, self.surplus, self.ranges = [], b"", True
        self.stall, self.stalled, self.release = threading.Event(), threading.Event(), threading.Event()
        self.requests = []
        self.front, self.storage = Server(self), Server(self)
        self.folder = folder
        self.cache = folder / "home/hub/models--owner--model"
        self.outputs = 0
        self.processes = contextlib.ExitStack()

    def environment(self):
        inherited = [name for name in os.environ if name.startswith(("HF_", "HUGGING", "TRANSFORMERS"))]
        own = {"HF_HOME": str(self.folder / "home"), "HF_ENDPOINT": self.front.url, "no_proxy": "*"}
        return dict.fromkeys([*inherited, "HF_HUB_OFFLINE"]) | own

    def start(self, model="owner/model", **variables):
        self.outputs += 1
        command = [PROGRAM, "convert", "--model", model, "--output", f"out{self.outputs}"]
        return self.processes.enter_context(start(command, self.environment() | variables))

    def convert(self, status=0, **settings):
        message = finish(self.start(**settings), status).stderr
        assert TOKEN not in message
        return message

    def snapshot(self):
        return {path.name: path.read_bytes() for path in (self.cache / "snapshots" / self.commit).iterdir()}

    def downloads(self, wanted):
        """The Range header of each transfer of a weights file."""
        return [
            headers["Range"]
            for server, method, name, headers in self.requests
            if (server, method, name) == (self.storage, "GET", wanted)
        ]


@pytest.fixture
def hub(tmp_path):
    running = Hub(tmp_path)
    yield running
    running.processes.close()
    running.release.set()
    for server in (running.front, running.storage):
        server.shutdown()
        server.server_close()


@pytest.fixture
def idle_socket():
    """Refuses connections until it is told to listen, and then never answers."""
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        yield idle, f"http://127.0.0.1:{idle.getsockname()[1]}"


def test_only_the_needed_files_arrive_in_the_usual_layout(hub):
    hub.convert()
    assert hub.snapshot() == NEEDED
    assert (hub.cache / "refs/main").read_text() == COMMIT
    for name, data in NEEDED.items():
        assert (hub.cache / "snapshots" / COMMIT / name).readlink() == Path("../../blobs", etag(data))
    assert len(list((hub.cache / "blobs").iterdir())) == len(NEEDED)


def test_a_new_commit_reuses_unchanged_files(hub):
    hub.convert()
    hub.commit = "d" * 40
    hub.files["config.json"] += b"\n"
    hub.convert()
    assert hub.snapshot()["config.json"] == hub.files["config.json"]
    assert (hub.cache / "refs/main").read_text() == hub.commit
    assert hub.downloads(SHARD) == [None]


@pytest.mark.parametrize("place", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone(place, hub):
    if place == "file":
        (hub.folder / "home").mkdir()
        (hub.folder / "home/token").write_text(TOKEN + "\n")
    hub.convert(HF_TOKEN=TOKEN if place == "variable" else "")
    seen = {(server, headers["Authorization"]) for server, _, _, headers in hub.requests}
    assert seen == {(hub.front, f"Bearer {TOKEN}"), (hub.storage, None)}


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_transfer_is_taken_up_again(ranges, hub):
    hub.cuts, hub.ranges = [1000, 3000], ranges
    hub.convert()
    assert hub.downloads(SHARD) == [None, "bytes=1000-", "bytes=3000-"]
    assert hub.snapshot() == NEEDED


def test_a_failed_download_is_no_snapshot_and_the_next_run_resumes(hub):
    hub.cuts = [1000] * 4
    assert SHARD in hub.convert(2)
    assert "not in the cache" in hub.convert(2, HF_HUB_OFFLINE="1")
    hub.requests.clear()
    hub.convert()
    assert hub.downloads(SHARD) == ["bytes=1000-"]
    assert hub.snapshot() == NEEDED


def test_a_stalled_transfer_is_dropped_and_resumed(hub):
    hub.cuts = [50]
    hub.stall.set()
    hub.convert(HF_HUB_DOWNLOAD_TIMEOUT="1")
    assert hub.downloads(SHARD)[:2] == [None, "bytes=50-"]
    assert hub.snapshot() == NEEDED


def test_more_bytes_than_announced_are_refused(hub):
    hub.surplus = b"more"
    assert "more than" in hub.convert(2)
    assert SHARD not in hub.snapshot()


def test_concurrent_runs_download_once(hub):
    processes = [hub.start() for _ in range(4)]
    for process in processes:
        finish(process)
    assert hub.downloads(SHARD) == [None]
    assert hub.snapshot() == NEEDED


def test_only_one_rank_talks_to_the_hub(hub):
    traffic = []
    for ranks in [None, 3]:
        run_job("owner/model", [{"prompt": [1], "max_tokens": 1}], ranks=ranks, env=hub.environment())
        traffic.append(sorted((method, name) for _, method, name, _ in hub.requests))
        assert hub.downloads(SHARD) == [None]
        hub.requests.clear()
        shutil.rmtree(hub.cache)
    assert traffic[0] == traffic[1]


def test_a_killed_download_frees_its_lock(hub):
    hub.cuts = [1000]
    hub.stall.set()
    first = hub.start()
    assert hub.stalled.wait(60)
    second = hub.start()
    first.kill()
    finish(first, -9)
    finish(second)
    assert hub.snapshot() == NEEDED


def test_an_unreachable_hub_says_so_or_gives_way_to_the_cache(hub, idle_socket):
    idle, url = idle_socket
    assert f"cannot reach {url}" in hub.convert(2, HF_ENDPOINT=url)
    idle.listen()
    assert "timed out" in hub.convert(2, HF_ENDPOINT=url, HF_HUB_ETAG_TIMEOUT="1")
    hub.convert()
    assert "cached copy" in hub.convert(HF_ENDPOINT=url, HF_HUB_ETAG_TIMEOUT="1")


def test_a_cache_of_plain_files_serves_offline(hub):
    shutil.copytree(FIXTURE, hub.cache / "snapshots" / COMMIT)
    (hub.cache / "refs").mkdir()
    (hub.cache / "refs/main").write_text(COMMIT)
    hub.convert(HF_HUB_OFFLINE="1", HF_HOME=str(hub.folder / "elsewhere"), HF_HUB_CACHE=str(hub.cache.parent))
    assert hub.requests == []


@pytest.mark.parametrize(
    ("status", "token", "words"),
    [(401, "", "HF_TOKEN"), (403, TOKEN, "no access"), (503, TOKEN, "again later"), (302, "", "redirects")],
)
def test_refusals_are_explained(status, token, words, hub):
    hub.status = status
    assert words in hub.convert(2, HF_TOKEN=token)


def test_a_mistyped_folder_and_a_model_without_safetensors(hub):
    message = hub.convert(2, model="models/lama")
    assert "no file or folder" in message
    assert "no such model" in message
    assert not (hub.folder / "home").exists()
    del hub.files[INDEX]
    assert "pytorch_model.bin" in hub.convert(2)


@pytest.mark.parametrize("field", ["commit", "etag", "index"])
def test_names_from_the_server_stay_inside_the_cache(field, hub):
    if field == "index":
        hub.files[INDEX] = json.dumps({"weight_map": {"w": "../../escaped"}}).encode()
        hub.files["escaped"] = b"data"
    else:
        setattr(hub, field, "../../escaped")
    assert ("same folder" if field == "index" else "valid commit, etag") in hub.convert(2)
    assert not list(hub.folder.rglob("escaped*"))
