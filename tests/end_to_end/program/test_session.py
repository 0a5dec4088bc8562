"""The engine inside another program: docs/library.md."""

import json
from pathlib import Path

import pytest

from harness import BUILD, ROOT, TINY, finish, from_lines, mpirun, run_job, start

USER = BUILD / "tests/session_user"
pytestmark = pytest.mark.skipif(not USER.exists(), reason="this build has no library")

REQUESTS = [
    {"prompt": "It is a truth", "max_tokens": 20, "stop": " ", "metadata": {"row": 1}},
    {"custom_id": "b", "prompt": [5, 6, 7], "max_tokens": 9, "n": 3, "logprobs": 2},
    {"prompt": "Emma", "temperature": -1},
    {
        "prompt": "She said",
        "max_tokens": 12,
        "structured_outputs": {"choice": [" yes", " no"]},
        "colour": "blue",
    },
    {"prompt": "She said", "score_choices": [" yes", " no", " nothing at all"]},
    {"prompt": "She said nothing at all.", "score_prompt": True},
    *({"prompt": f"Chapter {number}", "max_tokens": 1 + number % 7} for number in range(150)),
]
LINES = [json.dumps(request) for request in REQUESTS]


def use(script, *flags, ranks=None, status=0):
    Path("script").write_text("".join(f"{line}\n" for line in script))
    command = [*(mpirun(ranks) if ranks else []), USER, "script", "--model", TINY, "--device", "cpu", *flags]
    with start(command) as process:
        return finish(process, status)


@pytest.mark.parametrize(("ranks", "layout"), [(None, []), (2, ["-pp", 2]), (4, ["-tp", 2, "-dp", 2])])
def test_each_list_gets_the_bytes_of_a_job(ranks, layout):
    flags = ["--reproducible", "--seed", 3, "--max-num-seqs", 8]
    used = use([*LINES, "run", "run", *LINES, "run"], *flags, *layout, ranks=ranks)
    assert used.stdout == 2 * run_job(TINY, REQUESTS, *flags).stdout
    assert used.stderr.count('ignoring the field "colour"') == 1


def test_any_text_gets_a_result():
    script = [
        "",
        " ~",
        "[1]",
        '{"prompt":',
        '~{~"id": "x",~"prompt": "a", "max_tokens": 1}~',
        "x" * (17 << 20),
    ]
    results = from_lines(use([*script, "run"]).stdout)
    assert [result["custom_id"] for result in results] == ["1", "2", "3", "4", "x", "6"]
    assert [result["error"] is None for result in results] == [False] * 4 + [True, False]
    assert results[-1]["error"]["code"] == "request_too_large"


@pytest.mark.serial
def test_a_caller_that_takes_its_time_has_not_stalled():
    flags = ["-pp", 2, "-dp", 2, "--distributed-timeout-seconds", 5]
    assert len(from_lines(use([LINES[0], "run", "sleep", LINES[0], "run"], *flags, ranks=4).stdout)) == 2


@pytest.mark.parametrize(("ranks", "layout"), [(None, []), (2, ["-dp", 2])])
def test_the_callers_exception_comes_back(ranks, layout):
    used = use([LINES[0], "run", "throw"], *layout, ranks=ranks, status=6)
    assert used.stderr.count("caught: the caller's own") == 1
    assert "error:" not in used.stderr


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize(
    ("flags", "cause"), [(["--port", 1], 'unknown flag "--port"'), (["--model", "./nowhere"], "nowhere")]
)
def test_wrong_flags_are_an_exception(ranks, flags, cause):
    stderr = use([], *flags, ranks=ranks, status=5).stderr
    assert any(line.startswith("refused: ") and cause in line for line in stderr.splitlines())


def test_a_second_session_is_refused_only_under_mpirun():
    script = [LINES[0], "run", "again"]
    assert len(from_lines(use(script).stdout)) == 2
    assert "refused: this process has started MPI before" in use(script, ranks=2, status=5).stderr


def test_the_reference_shows_the_example_as_it_is():
    example = (ROOT / "examples/session.cpp").read_text()
    assert f"```cpp\n{example}```" in (ROOT / "docs/library.md").read_text()
