"""A job of every kind of request, and what --reproducible promises of it on any device."""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, choices_of, run, to_lines
from jobs import OUTPUT, journal_lines, record, started_job, wait_until

UNDATED = {"SOURCE_DATE_EPOCH": None}
SETTINGS = [
    {"temperature": 0},
    {"temperature": 1},
    {"temperature": 0.8, "top_p": 0.9, "n": 2},
    {"temperature": 1.3, "top_k": 100, "min_p": 0.001},
    {"temperature": 0, "echo": True},
    {"temperature": 1, "repetition_penalty": 1.2, "frequency_penalty": 0.3, "logit_bias": {"7": 2}},
    {"max_tokens": 0, "echo": True},
]
LONG_SAMPLES = 8
LONGEST_OUTPUT = 150


def mixed_requests(vocabulary, context):
    """Returns requests whose prompts range from one token to nearly the context. A third share a prefix."""
    chance = random.Random(7)
    common = chance.choices(range(vocabulary), k=context)
    longest = context - LONGEST_OUTPUT
    lengths = [round(longest ** (step / 35)) for step in range(36)]
    chance.shuffle(lengths)
    requests = []
    for index, (length, settings) in enumerate(zip(lengths, itertools.cycle(SETTINGS), strict=False)):
        shared = length * 3 // 4 if index % 3 == 0 else 0
        prompt = common[:shared] + chance.choices(range(vocabulary), k=length - shared)
        fields = {"max_tokens": chance.choice([1, 2, 5, 9]), "logprob_start_len": max(length - 300, 0)}
        requests.append({"prompt": prompt, "logprobs": index % 4} | fields | settings)
    # These might stop at any token, but run longer than all before them, so a small cache admits too many.
    late = {"temperature": 1, "logprobs": 1, "stop_token_ids": [vocabulary - 1]}
    for index in range(LONG_SAMPLES):
        prompt = chance.choices(range(vocabulary), k=max(context // LONG_SAMPLES - 80, 14))
        requests.append({"prompt": prompt, "max_tokens": LONGEST_OUTPUT - index * 37 % 60} | late)
    return [request | {"ignore_eos": True, "return_token_ids": True} for request in requests]


def are_equal(first, second):
    status = subprocess.run(["cmp", first, second]).returncode
    assert status in [0, 1]
    return status == 0


class MixedJob:
    """A job that first runs on one rank. That run is the reference for all later runs."""

    def __init__(self, folder, flags, requests):
        self.requests = [request | {"custom_id": f"r{index}"} for index, request in enumerate(requests)]
        (folder / "requests.jsonl").write_text(to_lines(self.requests))
        self.model_flags = flags
        self.flags = [*flags, "-i", folder / "requests.jsonl"]
        self.expected = folder / "expected.jsonl"
        self.log = run(*self.flags, "-o", self.expected, env=UNDATED).stderr

    def run(self, *flags, ranks=None, env=None):
        """Runs the job with its results going to OUTPUT, and returns its log."""
        return run(*self.flags, "-o", OUTPUT, *flags, ranks=ranks, env=UNDATED | (env or {})).stderr

    def run_on(self, other_input):
        run(*self.model_flags, "-i", other_input, "-o", OUTPUT, env=UNDATED)

    def check(self, *flags, **settings):
        log = self.run(*flags, **settings)
        assert are_equal(OUTPUT, self.expected)
        assert record()["reproducible"] is True
        return log

    def check_shuffled_and_thinned(self):
        def by_id(path):
            # Numbers stay text, so that no digit is lost.
            results = [json.loads(line, parse_float=str) for line in path.read_text().split("\n")[:-1]]
            return {result["custom_id"]: result["response"] for result in results}

        some = random.Random(1).sample(self.requests, len(self.requests) - 5)
        Path("shuffled.jsonl").write_text(to_lines(some))
        self.run_on("shuffled.jsonl")
        expected = by_id(self.expected)
        assert by_id(OUTPUT) == {request["custom_id"]: expected[request["custom_id"]] for request in some}

    def check_scoring_gives_the_generated_logprobs(self):
        fields = {"echo": True, "max_tokens": 0, "return_token_ids": True}
        scorings, reported = [], []
        for request, choices in zip(self.requests, choices_of(self.expected.read_text()), strict=True):
            for choice in choices:
                prompt, output = choice["prompt_token_ids"], choice["token_ids"]
                if output and "prompt" in request:
                    own = {"prompt": prompt + output, "logprob_start_len": len(prompt)}
                    scorings.append(fields | own | {"logprobs": request["logprobs"]})
                    reported.append((choice["logprobs"], len(output)))
        Path("scorings.jsonl").write_text(to_lines(scorings))
        self.run_on("scorings.jsonl")
        assert sum(count for _, count in reported) > 4 * LONGEST_OUTPUT
        for (scored,), (logprobs, count) in zip(choices_of(OUTPUT.read_text()), reported, strict=True):
            for field in "token_logprobs", "top_logprobs":
                assert (scored["logprobs"][field] or [])[-count:] == (logprobs[field] or [])[-count:]

    def check_killed_in_turn(self, layouts):
        for ranks, flags in layouts:
            self.interrupt(signal.SIGKILL, 4, OUTPUT.exists, *flags, ranks=ranks)
        assert "resuming" in self.check()

    def check_stopped_within_samples(self, ranks_of_rerun):
        samples = Path(f"{OUTPUT}.samples")
        self.interrupt(signal.SIGTERM, len(self.requests) - LONG_SAMPLES + 1, lambda: not samples.exists())
        assert "generated tokens from an earlier run" in self.check(ranks=ranks_of_rerun)

    def interrupt(self, number, results, missed, *flags, ranks=None):
        """Sends signal `number` to rank 0 after `results` more results. Retries if the signal `missed`."""
        job = [*self.flags, "-o", OUTPUT, "--max-num-seqs", 3, *flags]
        for _ in range(50):
            goal = journal_lines() + results
            with started_job(*job, ranks=ranks, env=UNDATED) as (process, ids):
                wait_until(lambda goal=goal: OUTPUT.exists() or journal_lines() >= goal, process)
                with contextlib.suppress(ProcessLookupError):  # it has just ended
                    os.kill(ids[0], number)
                log = process.communicate(timeout=PATIENCE)[1]
            assert process.returncode != 2, log
            if not missed():
                return
            self.check()
            OUTPUT.unlink()
        pytest.fail("the signal always came too late")
