"""`serve` on the CPU, with OpenAI's own client and with plain HTTP."""

import json
import os
import signal
import socket
import time
from pathlib import Path

import openai
import pytest
from tokenizers import Tokenizer

from harness import PATIENCE, ROOT, TINY, complete, finish, only_error, read_expected, run, script
from serving import code_of, started_server

MODEL = ["--model", TINY, "--device", "cpu"]
TEMPLATE = ["--chat-template", ROOT / "tests/fixtures/templates/chat.jinja"]
KEY = "sk-9f2c41d7"
MESSAGES = [{"role": "user", "content": "Who came?"}]
UNSUPPORTED = (400, "unsupported_request")
# It would run for minutes.
ENDLESS = {"prompt": "It was", "n": 16000, "max_tokens": 500, "ignore_eos": True}

# OpenAI's client calls /v1/completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with started_server(*MODEL, *TEMPLATE, "--reproducible", key=KEY, folder=folder) as started:
        yield started
    assert KEY not in started.log.read_text()


@pytest.fixture
def client(server):
    with openai.OpenAI(
        base_url=f"http://127.0.0.1:{server.port}/v1",
        api_key=KEY,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),  # no proxy
    ) as opened:
        yield opened


def test_the_client_gets_what_a_job_gives(client):
    fields = {"seed": 3, "max_tokens": 12, "temperature": 0.9}
    requests = [fields | {"prompt": "It was", "logprobs": 2}, fields | {"messages": MESSAGES}]
    text, chat = complete(TINY, requests, *TEMPLATE, "--reproducible")
    (model,) = client.models.list()
    assert client.models.retrieve(model.id).id == TINY.name
    assert client.completions.create(model=model.id, **requests[0]).choices[0].to_dict() == text
    assert client.chat.completions.create(model=str(TINY), **requests[1]).choices[0].to_dict() == chat

    parts = [
        part.choices[0].text for part in client.completions.create(model=model.id, stream=True, **requests[0])
    ]
    assert (len(parts), "".join(parts)) == (12, text["text"])
    usage = {"stream_options": {"include_usage": True}}
    with client.chat.completions.stream(model=model.id, **requests[1], **usage) as stream:
        whole = stream.until_done().current_completion_snapshot
    assert (whole.choices[0].message.content, whole.usage.completion_tokens) == (
        chat["message"]["content"],
        12,
    )


def test_the_client_raises_its_own_errors(client):
    with pytest.raises(openai.BadRequestError, match="temperature"):
        client.completions.create(model=TINY.name, prompt="a", temperature=-1, stream=True)
    with pytest.raises(openai.NotFoundError, match=TINY.name):
        client.chat.completions.create(model="other", messages=MESSAGES)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_lists_of_token_ids_are_scored_as_evaluation_harnesses_ask(client):
    cases = read_expected(TINY / "expected.json")["cases"]
    # The token after each prompt is made the end of the sequence.
    stops = {"stop_token_ids": [case["greedy"][0] for case in cases]}
    prompts = [case["prompt"] for case in cases]
    answer = client.completions.create(
        model=TINY.name, prompt=prompts, max_tokens=1, logprobs=1, echo=True, temperature=0, extra_body=stops
    )
    assert [choice.index for choice in answer.choices] == list(range(len(cases)))
    assert answer.usage.prompt_tokens == sum(map(len, prompts))
    for case, choice in zip(cases, answer.choices, strict=True):
        scores = choice.logprobs.token_logprobs
        assert scores[1:] == pytest.approx([*case["prompt_logprobs"], case["greedy_logprobs"][0]], abs=1e-3)
        assert (choice.finish_reason, scores[-1]) == ("stop", max(choice.logprobs.top_logprobs[-1].values()))


def test_equal_requests_without_a_seed_differ(client):
    answers = [client.completions.create(model=TINY.name, prompt=["It"] * 2, max_tokens=20) for _ in range(2)]
    assert len({choice.text for answer in answers for choice in answer.choices}) == 4


def test_tokens_are_those_of_the_library(server):
    text = 'Héllo "there"\n<|endoftext|>'
    tokens = Tokenizer.from_file(str(TINY / "tokenizer.json")).encode(text, add_special_tokens=False).ids
    answer = json.loads(server.ask("/tokenize", {"prompt": text, "add_special_tokens": False})[1])
    assert answer == {"count": len(tokens), "max_model_len": 512, "tokens": tokens}
    assert json.loads(server.ask("/detokenize", {"tokens": tokens})[1]) == {"prompt": text}
    chat = {"messages": MESSAGES, "max_tokens": 1, "return_token_ids": True}
    (choice,) = json.loads(server.ask("/v1/chat/completions", chat)[1])["choices"]
    assert json.loads(server.ask("/tokenize", chat)[1])["tokens"] == choice["prompt_token_ids"]


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/v1/completions", b"{", (400, "invalid_json")),
        ("/v1/completions", b"", (400, "invalid_json")),
        ("/v1/completions", b'{"prompt": "\xff"}', (400, "invalid_json")),
        ("/v1/completions", {"prompt": ["a", ""]}, (400, "invalid_request")),
        ("/v1/completions", {"prompt": ["a", 5]}, (400, "invalid_request")),
        ("/v1/completions", {"prompt": [5] * 513}, (400, "context_length_exceeded")),
        ("/v1/completions", {"prompt": ["a"] * 3, "n": 9000}, (400, "request_too_large")),
        ("/v1/completions", {"prompt": "a", "stream": "yes"}, (400, "invalid_request")),
        ("/v1/completions", {"prompt": "a", "suffix": "b"}, (400, "unsupported_request")),
        ("/v1/chat/completions", {"prompt": ["a", "b"]}, (400, "invalid_request")),
        ("/detokenize", {"tokens": [99999]}, (400, "invalid_request")),
        ("/tokenize", {}, (400, "invalid_request")),
        ("/tokenize", {"prompt": "a", "add_special_token": False}, UNSUPPORTED),
        ("/tokenize", {"prompt": "a", "return_token_strs": True}, UNSUPPORTED),
        ("/tokenize", {"prompt": "a", "messages": MESSAGES}, UNSUPPORTED),
        ("/tokenize", {"messages": MESSAGES, "add_generation_promt": False}, (400, "invalid_request")),
        ("/v1/completions", {"prompt": ["a", "b"], "max_token": 1}, (400, "invalid_request")),
        ("/detokenize", {"tokens": [1], "skip_special_tokens": True}, UNSUPPORTED),
        ("/v1/completions", {"prompt": "a", "stream_options": {"include_usag": True}}, UNSUPPORTED),
        ("/v1/completions", {"prompt": "a", "stream_options": {"continuous_usage_stats": True}}, UNSUPPORTED),
        ("/v1/embeddings%ff%0a", {}, (404, "unknown_route")),
        ("/v1/models/other", None, (404, "model_not_found")),
        ("/v1/completions", None, (405, "wrong_method")),
    ],
)
def test_a_bad_request_gets_an_error_object(server, path, body, expected):
    assert code_of(server.ask(path, body)) == expected


def test_a_body_past_the_limit_gets_413_however_it_is_sent(server):
    whole = json.dumps({"prompt": "a", "max_tokens": 1}).ljust(16 << 20).encode()
    too_large = (413, "request_too_large")
    assert server.ask("/v1/completions", whole)[0] == 200
    assert code_of(server.ask("/v1/completions", whole + b" ")) == too_large
    assert code_of(server.ask("/v1/completions", iter([whole, b" "]))) == too_large
    announced = server.headers() | {"Content-Length": str(1 << 40)}
    assert code_of(server.ask("/v1/completions", b"", announced)) == too_large


def test_every_route_but_health_needs_the_key(server):
    assert server.ask("/health", headers={})[0] == 200
    for wrong in "", "Bearer", KEY, f"Bearer {KEY[:-1]}", f"Bearer {KEY}{KEY}", f"Bearer {KEY[:-1]}0":
        for path, body in ("/metrics", None), ("/v1/models", None), ("/tokenize", {"prompt": "a"}):
            assert code_of(server.ask(path, body, {"Authorization": wrong})) == (401, "invalid_api_key")
    assert server.ask("/v1/models", headers={"Authorization": f"bearer {KEY}"})[0] == 200


@pytest.mark.parametrize(("ranks", "layout"), [(None, []), (4, ["-pp", 2, "-dp", 2])])
def test_a_client_that_goes_away_frees_its_pages_and_its_place(ranks, layout):
    with started_server(*MODEL, *layout, "--max-concurrent-requests", 1, ranks=ranks) as server:
        for gone, stream in enumerate([True, False], 1):
            with server.begun(ENDLESS | {"stream": stream}):
                server.wait_until(lambda: server.metric("kv_cache_pages_held") > 0)
                assert code_of(server.ask("/v1/completions", ENDLESS)) == (429, "queue_full")
                assert server.ask("/health")[0] == 200
            server.wait_for(
                requests_open=0, prompts_running=0, kv_cache_pages_held=0, requests_abandoned_total=gone
            )
        assert server.ask("/v1/completions", {"prompt": "a", "max_tokens": 2})[0] == 200
        server.wait_for(request_seconds_count=1)


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.serial
def test_a_signal_lets_open_requests_finish(ranks):
    body = json.dumps({"prompt": "It was", "max_tokens": 30, "ignore_eos": True}).encode()
    with started_server(*MODEL, ranks=ranks) as server, server.connect() as connection:
        connection.request("POST", "/v1/completions", body[:-1], {"Content-Length": str(len(body))})
        server.wait_for(requests_open=1)
        os.kill(server.ids[-1], signal.SIGTERM)
        server.wait_until(lambda: server.ask("/health")[0] == 503)
        for rank in server.ids:  # as when a launcher delivers the same signal again
            os.kill(rank, signal.SIGTERM)
        time.sleep(0.6)
        assert code_of(server.ask("/v1/completions", body)) == (503, "stopping")
        connection.send(body[-1:])
        assert json.load(connection.getresponse())["usage"]["completion_tokens"] == 30
        finish(server.process)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_second_signal_ends_it_and_tells_the_clients(ranks):
    with (
        started_server(*MODEL, ranks=ranks) as server,
        server.begun(ENDLESS) as waiting,
        server.connect() as slow,
    ):
        slow.request("POST", "/v1/completions", b"{", {"Content-Length": "100"})
        server.wait_for(requests_open=2, prompts_running=1)
        while "cutting off 2 open requests, because of a second signal" not in server.log.read_text():
            assert server.process.poll() is None, server.log.read_text()
            os.kill(server.ids[-1], signal.SIGINT)
            time.sleep(0.2)
        response = waiting.getresponse()
        assert code_of((response.status, response.read())) == (503, "stopping")
        finish(server.process, 75)


@pytest.mark.serial
def test_the_watchdog_lets_a_single_rank_idle():
    with started_server(*MODEL, "--distributed-timeout-seconds", 1) as server:
        time.sleep(1.25)
        assert server.ask("/v1/completions", {"prompt": "a", "max_tokens": 2})[0] == 200


@pytest.mark.parametrize("layout", [["-tp", 2], ["-dp", 2]])
@pytest.mark.serial
def test_the_watchdog_lets_it_idle_but_not_lose_a_rank(layout):
    deadline = 4
    with started_server(*MODEL, *layout, "--distributed-timeout-seconds", deadline, ranks=2) as server:
        time.sleep(deadline)
        assert server.ask("/v1/completions", {"prompt": "a", "max_tokens": 2})[0] == 200
        os.kill(server.ids[1], signal.SIGKILL)
        assert server.process.wait(PATIENCE) != 0


@pytest.mark.parametrize("layout", [["-tp", 2], ["-pp", 2], ["-dp", 2]])
def test_idle_ranks_sleep(layout):
    def is_asleep(process):
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("S")

    with started_server(*MODEL, *layout, ranks=2) as server:
        deadline = time.monotonic() + PATIENCE
        for process in server.ids:
            while not all(is_asleep(process) for _ in range(20)):
                assert time.monotonic() < deadline
                time.sleep(0.01)
        assert server.ask("/v1/completions", {"prompt": "a", "max_tokens": 2})[0] == 200


def test_what_keeps_it_from_starting_is_named_and_the_key_is_not():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        log = run("serve", *MODEL, "--port", taken.getsockname()[1], ranks=2, status=2).stderr
    assert "already in use" in only_error(log)
    assert "loaded the weights" not in log
    for key in f"{KEY} x", "":
        log = run("serve", *MODEL, "--port", 0, "--api-key", key, status=2).stderr
        assert "--api-key" in only_error(log)
        assert KEY not in log
    log = run("serve", *MODEL, "--port", 0, env={"INFER_DIST_API_KEY": ""}, status=2).stderr
    assert "INFER_DIST_API_KEY" in only_error(log)


@pytest.mark.serial
def test_many_streams_leave_nothing_behind():
    with started_server(*MODEL) as server:
        load = ["--url", f"http://127.0.0.1:{server.port}", "--pid", server.ids[0], "--vocabulary", 2048]
        sizes = ["--streams", 64, "--seconds", 2, "--input-len", 8, "--output-len", 24, "--cut-share", 0.2]
        figures = json.loads(script("bench/serve_load.py", *load, *sizes))
    assert figures["pages_held_afterwards"] == 0
    assert figures["completed"] > 0 < figures["cut"]
