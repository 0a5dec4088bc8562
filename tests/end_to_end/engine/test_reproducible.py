"""--reproducible on the CPU."""

import json
import re
from pathlib import Path

import pytest

from harness import (
    PROGRAM,
    TINY,
    accepted_drafts,
    check_equals_transformers,
    convert,
    finish,
    forced_drafts,
    from_lines,
    mpirun,
    only_error,
    read_expected,
    run,
    start,
    to_lines,
)
from jobs import (
    JOURNAL,
    OUTPUT,
    journal_lines,
    named_pipe,
    record,
    started_job,
    wait_until,
    without_checksums,
)
from reproducing import UNDATED, MixedJob, are_equal, mixed_requests

MODEL = ["--model", TINY, "--device", "cpu"]
DATED_TEMPLATE = (
    "{{ strftime_now('%d %b %Y') }}{% for message in messages %} {{ message.content }}{% endfor %}"
)
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
TEXT_REQUESTS = [
    {"prompt": "Once upon a time", "temperature": 1, "max_tokens": 60, "stop": [".", " the"], "logprobs": 2},
    {"prompt": "Her name", "max_tokens": 30, "logprobs": 0, "structured_outputs": {"json": SCHEMA}},
    {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 20, "logprobs": True, "seed": 5},
]
REQUESTS = [request | {"return_token_ids": True} for request in TEXT_REQUESTS] + mixed_requests(2048, 512)
LAYOUTS = [
    (2, ["-tp", 2]),
    (3, ["-tp", 3]),
    (4, ["-tp", 4]),
    (3, ["-pp", 3]),
    (2, ["-dp", 2]),
    (8, ["-tp", 2, "-pp", 2, "-dp", 2]),
]


def mixed_job(folder, *flags):
    return MixedJob(folder, [*MODEL, "--chat-template", DATED_TEMPLATE, *flags], REQUESTS)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return mixed_job(tmp_path_factory.mktemp("reproducible"), "--reproducible")


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_answers_are_those_of_transformers(ranks):
    cases = read_expected(TINY / "expected.json")["cases"]
    check_equals_transformers(TINY, cases, "--reproducible", ranks=ranks)


@pytest.mark.parametrize(("ranks", "layout"), LAYOUTS)
def test_any_layout(job, ranks, layout):
    job.check(*layout, ranks=ranks)


@pytest.mark.parametrize(("sequences", "tokens"), [(1, 512), (5, 7), (64, 4096)])
def test_any_batch_and_chunk_size(job, sequences, tokens):
    job.check("--max-num-seqs", sequences, "--max-num-batched-tokens", tokens)


@pytest.mark.parametrize("threads", [1, 3])
def test_any_thread_count(job, threads):
    assert f"CPU, {threads} thread" in job.check(env={"OMP_NUM_THREADS": str(threads)})


def test_without_prefix_cache_hits(job):
    assert "from the prefix cache" in job.log
    assert "from the prefix cache" not in job.check("--no-enable-prefix-caching")


def test_with_preemption(job):
    assert "preempted" not in job.log
    assert "preempted" in job.check("--num-gpu-blocks-override", 32)


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (None, forced_drafts(prompt_lookup_min=1)),
        (None, [*forced_drafts(model=str(TINY)), "--num-gpu-blocks-override", 32]),
        (8, [*forced_drafts(model=str(TINY), num_speculative_tokens=7), *LAYOUTS[-1][1]]),
    ],
)
def test_with_drafts(job, ranks, flags):
    assert accepted_drafts(job.check(*flags, ranks=ranks)) > 0


def test_from_a_checkpoint_of_other_shards(job):
    convert(TINY, TINY.name, "--shards", 3)
    job.check("--model", TINY.name, ranks=2)


def test_any_order_and_company(job):
    job.check_shuffled_and_thinned()


def test_scoring_gives_the_generated_logprobs(job):
    job.check_scoring_gives_the_generated_logprobs()


def test_kills_in_changing_layouts(job):
    job.check_killed_in_turn([(None, []), *LAYOUTS[:-1]])


def test_a_stop_within_samples(job):
    job.check_stopped_within_samples(ranks_of_rerun=2)


def test_the_date_is_fixed_unless_one_is_given(job):
    assert {result["response"]["body"]["created"] for result in from_lines(job.expected.read_text())} == {
        1735689600
    }
    job.run(env={"SOURCE_DATE_EPOCH": "5"})
    assert (record()["created"], record()["reproducible"]) == (5, True)


def test_without_the_flag_the_layout_shows():
    plain = mixed_job(Path.cwd())
    plain.run(ranks=2)
    assert (record()["reproducible"], record()["reproducible_on"]) == (False, None)
    assert not are_equal(OUTPUT, plain.expected)
    scores = [
        [line["response"]["body"]["choices"] for line in from_lines(path.read_text())]
        for path in (OUTPUT, plain.expected)
    ]
    assert scores[0] != scores[1]  # and not only the date


def test_the_context_is_not_cut_to_the_cache():
    flags = [*MODEL, "--prompt", "Hi", "--max-tokens", 1, "--num-gpu-blocks-override", 8]
    assert "context 128" in run(*flags).stderr
    assert "--reproducible does not cut" in only_error(run(*flags, "--reproducible", status=2).stderr)
    run(*flags, "--reproducible", "--max-model-len", 128)


def test_ranks_that_are_not_alike_are_refused():
    """A machine has one kind of processor, so a rank feigns another C library."""
    source = "#include <string.h>\nsize_t confstr(int name, char* text, size_t size) "
    source += '{ return strlen(strcpy(text, "glibc 1.0")) + 1; }'
    with start(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", "other.so"]) as compiler:
        finish(compiler, stdin=source)
    command = [PROGRAM, *MODEL, "--prompt", "Hi", "--max-tokens", 1, "--reproducible"]
    other = ["env", f"LD_PRELOAD={Path('other.so').resolve()}"]
    with start([*mpirun(1), *command, ":", "-np", 1, *other, *command]) as process:
        assert re.search("rank 1 .* alike, but this is .* glibc 1.0 ", only_error(finish(process, 2).stderr))


def test_another_build_finishes_the_job_only_without_the_promise():
    lines = [to_lines([{"prompt": [5, token], "max_tokens": 3}]) for token in range(3)]
    flags = [*MODEL, "-o", OUTPUT, "-i"]
    with named_pipe() as pipe, started_job(*flags, "pipe", "--reproducible", env=UNDATED) as (process, _):
        pipe.write(lines[0])
        wait_until(lambda: journal_lines() == 1, process)
        process.terminate()
        finish(process, 75)
    assert re.fullmatch(r"build \w{16} with .* on CPU \(\w+\)", record()["reproducible_on"])
    before = record(), JOURNAL.read_bytes()

    program = bytearray(PROGRAM.read_bytes())
    program[program.index(b"\x03\0\0\0GNU\0") + 8] ^= 1  # the build id, after its note's type and owner
    Path("other").write_bytes(program)
    Path("other").chmod(0o755)
    Path("requests.jsonl").write_text("".join(lines))
    with start(["./other", *flags, "requests.jsonl", "--reproducible"]) as process:
        assert "can finish only without --reproducible" in only_error(finish(process, 2).stderr)
    assert (record(), JOURNAL.read_bytes()) == before
    with start(["./other", *flags, "requests.jsonl"]) as process:
        assert "no longer reproducible" in finish(process).stderr
    assert OUTPUT.read_bytes().startswith(without_checksums(before[1]))
    assert (record()["state"], record()["reproducible"]) == ("complete", False)


def test_plan_and_bench_take_the_flag():
    planned = run("plan", "--model", TINY, "--gpus", 2, "--gpu-memory", 80, "--reproducible").stdout
    assert " --reproducible " in planned.splitlines()[-1]
    bench = run("bench", *MODEL, "--input-len", 8, "--output-len", 2, "--reproducible", ranks=3)
    assert json.loads(bench.stdout)["steps"] == 2
