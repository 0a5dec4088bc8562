"""Downloads from a hub that these tests run on the loopback interface."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from huggingface_hub import try_to_load_from_cache

from harness import MODELS, PROGRAM, TINY, finish, only_error, run, run_job, start
from watched_job import wait_until

FIXTURE = MODELS / "llama_linear"
INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00003.safetensors"
NEEDED = {path.name: path.read_bytes() for path in FIXTURE.iterdir() if path.name != "expected.json"}
COMMIT = "c" * 40
TOKEN = "hf_not_a_real_token"


def etag(name, data):
    """The SHA-256 of a file in LFS, and the git blob id of any other."""
    if name.endswith(".safetensors"):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


SHARD_ETAG = etag(SHARD, NEEDED[SHARD])
BUSY = (503, {"Retry-After": 0})


class Handler(BaseHTTPRequestHandler):
    """Answers as huggingface.co does: small files by a relative redirect, weights from another origin."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        # An escaped slash does not separate folders.
        name = unquote(re.sub(r"^/content/|^.*?/resolve/[^/]+/", "", self.path).replace("%2F", "%252F"))
        hub.requests.append((self.server, self.command, name, self.headers))
        if hub.status:
            self.answer(hub.status, {"Location": self.path, "Retry-After": 0})
        elif hub.troubles.get((self.command, name)):
            if trouble := hub.troubles[self.command, name].pop(0):
                self.answer(*trouble)
        elif self.path.startswith("/content/"):
            self.send_content(hub, name)
        elif not self.path.startswith(
            tuple(f"/owner/model/resolve/{each}/" for each in (hub.branch, hub.commit))
        ):
            self.answer(404, {"X-Error-Code": "RepoNotFound"})
        elif name not in hub.files:
            self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit})
        else:
            data = hub.files[name]
            headers = {"X-Repo-Commit": hub.commit, "X-Linked-Etag": f'"{hub.etag or etag(name, data)}"'}
            if name.endswith(".safetensors"):
                location = f"{hub.storage.url}/content/{name}"
                self.answer(302, headers | {"X-Linked-Size": len(data), "Location": location})
            else:
                self.answer(307, headers | {"Location": f"/content/{name}"})

    def send_content(self, hub, name):
        data = hub.files[name] + (hub.surplus if name == SHARD else b"")
        if self.command == "GET" and name in hub.damaged:
            hub.damaged.remove(name)
            data = data[:-1] + bytes([data[-1] ^ 1])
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
        self.branch = "main"  # as it stands in a URL
        # Faults in sending SHARD. `cuts` are the bytes at which successive transfers end.
        self.cuts, self.surplus, self.ranges = [], b"", True
        self.stall, self.stalled, self.release = threading.Event(), threading.Event(), threading.Event()
        # By method and file: the status and headers of the next answers. None drops the connection.
        self.troubles = {}
        self.damaged = []  # files whose next transfer has a wrong bit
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
        folder = self.cache / "snapshots" / self.commit
        return {
            str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*")
            if not path.is_dir()
        }

    def partials(self):
        return list(self.cache.glob("blobs/*.incomplete"))

    def start_stalling(self, cut, **variables):
        """A run that has `cut` bytes of SHARD, and waits for more."""
        self.cuts = [cut]
        self.stall.set()
        process = self.start(**variables)
        wait_until(lambda: cut in [path.stat().st_size for path in self.cache.glob(f"blobs/{SHARD_ETAG}.*")])
        wait_until(lambda: not self.stall.is_set())
        return process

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
        assert (hub.cache / "snapshots" / COMMIT / name).readlink() == Path("../../blobs", etag(name, data))
    assert len(list((hub.cache / "blobs").iterdir())) == len(NEEDED)


def test_a_revision_is_cached_beside_main_and_recorded(hub):
    def job(*flags, status=0, ranks=None, **variables):
        requests = [{"prompt": [1, 2], "max_tokens": 1}]
        environment = hub.environment() | {"HF_TOKEN": TOKEN} | variables
        log = run_job(
            "owner/model",
            requests,
            "-o",
            "out",
            "--overwrite",
            *flags,
            env=environment,
            status=status,
            ranks=ranks,
        ).stderr
        record = Path("out.meta.json").read_text()
        assert TOKEN not in log + record
        return only_error(log) if status else json.loads(record)["model_commit"]

    assert job() == COMMIT
    hub.branch, hub.commit = "refs%2Fpr%2F1", "d" * 40
    assert job("--revision", "refs/pr/1", ranks=2) == hub.commit
    assert [job("--revision", each, HF_HUB_OFFLINE="1") for each in ["main", "refs/pr/1", COMMIT]] == [
        COMMIT,
        hub.commit,
        COMMIT,
    ]
    for revision, commit in ("main", COMMIT), ("refs/pr/1", hub.commit):
        found = try_to_load_from_cache("owner/model", "config.json", hub.cache.parent, revision)
        assert Path(found).parent.name == commit
    assert 'at revision "v2"' in job("--revision", "v2", status=2)
    assert "not the name of a branch" in job("--revision", "../main", status=2)


def test_a_tokenizer_and_a_preview_need_no_weights(hub):
    Path("requests.jsonl").write_text('{"prompt": "It is a truth", "max_tokens": 2}')
    tokenizer = {"tokenizer.json": (TINY / "tokenizer.json").read_bytes()}
    hub.files = tokenizer
    run(
        "--model",
        TINY,
        "--tokenizer",
        "owner/model",
        "--device",
        "cpu",
        "-i",
        "requests.jsonl",
        env=hub.environment(),
    )
    assert hub.snapshot() == tokenizer

    documents = tokenizer | {"config.json": (TINY / "config.json").read_bytes()}
    hub.files, hub.commit = documents | {"model.safetensors": b"large"}, "d" * 40
    assert (
        '"It is a truth"'
        in run("plan", "--model", "owner/model", "-i", "requests.jsonl", env=hub.environment()).stdout
    )
    assert hub.snapshot() == documents


def test_a_template_in_a_subfolder_arrives_too(hub):
    template = {"additional_chat_templates/tool_use.jinja": b"{{ tools }}"}
    hub.files |= template
    hub.convert()
    assert hub.snapshot() == NEEDED | template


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
    process = hub.start_stalling(1000)
    hub.troubles["GET", SHARD] = [BUSY] * 6
    hub.release.set()
    assert f'"{SHARD}" stopped at 1000 of' in only_error(finish(process, 1).stderr)
    assert "not in the cache" in hub.convert(2, HF_HUB_OFFLINE="1")
    hub.requests.clear()
    hub.convert()
    assert hub.downloads(SHARD) == ["bytes=1000-"]
    assert hub.snapshot() == NEEDED


@pytest.mark.serial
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


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_busy_hub_is_asked_again(method, hub):
    hub.troubles[method, SHARD] = [None, (429, {"Retry-After": 0}), (500, {"Retry-After": 0}), BUSY]
    assert hub.convert().count("Retrying in") == 4
    assert hub.snapshot() == NEEDED


@pytest.mark.parametrize("form", ["seconds", "date", "RateLimit"])
@pytest.mark.serial
def test_the_wait_that_the_hub_asks_for_is_kept_and_is_no_stall(form, hub):
    allowed = time.time() + 2
    header = {
        "seconds": {"Retry-After": 2},
        "date": {"Retry-After": formatdate(allowed + 1, usegmt=True)},
        "RateLimit": {"RateLimit": '"resolvers";r=0;t=2'},
    }[form]
    hub.troubles["HEAD", "config.json"] = [(429, header)]
    requests = [{"prompt": [1], "max_tokens": 1}]
    run_job("owner/model", requests, "--distributed-timeout-seconds", 1, env=hub.environment())
    assert (hub.cache / "blobs" / etag("config.json", NEEDED["config.json"])).stat().st_mtime > allowed


@pytest.mark.parametrize("status", [429, 503])
def test_a_hub_that_stays_busy_gives_code_1_or_way_to_the_cache(status, hub):
    hub.status = status
    assert f"answers {status}" in only_error(hub.convert(1, HF_TOKEN=TOKEN))
    assert len(hub.requests) == 6
    hub.status = None
    hub.convert()
    hub.status = status
    hub.requests.clear()
    assert "cached copy" in hub.convert()
    assert len(hub.requests) == 1


def test_a_wait_of_hours_is_left_to_the_next_run(hub):
    hub.troubles["HEAD", "config.json"] = [(429, {"Retry-After": 7200})]
    assert "try again in 7200 s" in only_error(hub.convert(1))


def test_a_cached_copy_that_lacks_a_document_of_the_hub_does_not_serve(hub):
    hub.convert()
    (hub.cache / "snapshots" / COMMIT / "generation_config.json").unlink()
    hub.troubles["HEAD", "generation_config.json"] = [BUSY] * 6
    assert "may lack files" in only_error(hub.convert(1))


@pytest.mark.parametrize("name", [SHARD, "config.json"])
def test_damaged_contents_never_reach_the_cache(name, hub):
    hub.damaged = [name] * 3
    assert f'"{name}" arrived twice with other contents' in only_error(hub.convert(1))
    assert not list(hub.cache.glob(f"blobs/{etag(name, NEEDED[name])}*"))
    hub.convert()
    assert hub.snapshot() == NEEDED


def test_runs_that_all_get_the_lock_have_a_file_each(hub, faults):
    no_locks = {"LD_PRELOAD": faults, "FAULT": "no-locks"}
    slow = [hub.start_stalling(cut, **no_locks) for cut in (1000, 2000)]
    assert sorted(path.stat().st_size for path in hub.partials()) == [1000, 2000]
    hub.convert(**no_locks)
    assert hub.snapshot() == NEEDED
    hub.release.set()
    for process in slow:
        finish(process)
    assert hub.snapshot() == NEEDED
    assert hub.partials() == []


def test_killed_downloads_resume_and_do_not_pile_up(hub):
    for cut in 1000, 2000, 3000:
        process = hub.start_stalling(cut)
        process.kill()
        finish(process, -9)
    assert len(hub.partials()) == 1
    hub.convert()
    assert hub.downloads(SHARD) == [None, "bytes=1000-", "bytes=2000-", "bytes=3000-"]
    assert (hub.snapshot(), hub.partials()) == (NEEDED, [])


@pytest.mark.parametrize(
    ("ending", "age", "sound"),
    [
        ("0a.7@elsewhere.incomplete", 0, True),
        ("0a.7@elsewhere.incomplete", 0, False),
        ("incomplete", 3600, True),
    ],
)
def test_what_another_host_or_library_left_is_resumed_if_it_is_sound(ending, age, sound, hub):
    blobs = hub.cache / "blobs"
    blobs.mkdir(parents=True)
    left, of_an_old_commit, in_use = (
        blobs / f"{SHARD_ETAG}.{ending}",
        blobs / "a.incomplete",
        blobs / "b.incomplete",
    )
    for path, seconds in (left, age), (of_an_old_commit, 3600), (in_use, 0):
        path.write_bytes(NEEDED[SHARD][:1000] if sound else bytes(1000))
        os.utime(path, (time.time() - seconds,) * 2)
    hub.convert()
    assert hub.downloads(SHARD) == ["bytes=1000-"] + [None] * (not sound)
    assert (hub.snapshot(), hub.partials()) == (NEEDED, [in_use])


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
    message = hub.convert(1, HF_ENDPOINT=url)
    assert f"cannot reach {url}" in message
    assert "Retrying" not in message
    idle.listen()
    assert "timed out" in hub.convert(1, HF_ENDPOINT=url, HF_HUB_ETAG_TIMEOUT="1")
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
    [(401, "", "HF_TOKEN"), (403, TOKEN, "no access"), (302, "", "redirects")],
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


@pytest.mark.parametrize("beside", [NEEDED, {}])
def test_an_adapter_is_refused_before_any_weights_are_fetched(beside, hub):
    hub.files = beside | {"adapter_config.json": b'{"peft_type": "LORA"}', "adapter_model.safetensors": b"a"}
    assert "merge_and_unload" in only_error(hub.convert(2))
    assert "merge_and_unload" in only_error(hub.convert(2, HF_HUB_OFFLINE="1"))
    assert not [name for _, _, name, _ in hub.requests if name.endswith(".safetensors")]


def test_a_repository_is_judged_by_the_same_files_as_a_folder(hub):
    hub.files["tokenizer.model"] = b"sentencepiece"
    result = run_job("owner/model", [{"prompt": "a"}], env=hub.environment(), status=3)
    assert "save_pretrained" in json.loads(result.stdout)["error"]["message"]
    hub.commit = "d" * 40
    hub.files["hf_quant_config.json"] = b'{"quantization": {"quant_algo": "NVFP4"}}'
    assert "NVFP4" in only_error(hub.convert(2))


@pytest.mark.parametrize("field", ["commit", "etag", "index"])
def test_names_from_the_server_stay_inside_the_cache(field, hub):
    if field == "index":
        hub.files[INDEX] = json.dumps({"weight_map": {"w": "../../escaped"}}).encode()
        hub.files["escaped"] = b"data"
    else:
        setattr(hub, field, "../../escaped")
    assert ("same folder" if field == "index" else "valid commit, etag") in hub.convert(2)
    assert not list(hub.folder.rglob("escaped*"))
