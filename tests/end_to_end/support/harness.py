"""Runs the built program, alone or under mpirun, and reads what it writes."""

import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
SUPPORT = Path(__file__).resolve().parent
BUILD = ROOT / os.environ.get("INFER_DIST_BUILD", "build")
PROGRAM = BUILD / "infer_dist"
MODELS = ROOT / "tests/fixtures/models"
TINY = ROOT / "examples/tiny-llama"
PATIENCE = 300  # seconds after which a run counts as hung

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # or mpirun lingers after every failed job
    # Open MPI would spend two thirds of a short job's time on looking for network fabrics and PCI devices.
    "OMPI_MCA_pml": "ob1",
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci,-linuxio",
    "HF_HUB_OFFLINE": "1",
    "SOURCE_DATE_EPOCH": "1700000000",
}


@functools.cache
def mpirun_mixes_streams():
    """From Open MPI 5 on, mpirun needs `--output :raw` to keep stdout and stderr apart: see docs/usage.md."""
    version = subprocess.check_output(["mpirun", "--version"], text=True, timeout=PATIENCE)
    return int(re.search(r"(\d+)\.\d+", version)[1]) >= 5


def mpirun(ranks, *options):
    raw = ["--output", ":raw"] if mpirun_mixes_streams() else []
    return ["mpirun", "--oversubscribe", *raw, "-np", ranks, *options]


@contextlib.contextmanager
def start(command, env=None, **settings):
    """Starts a process, and terminates it when the block ends. In `env`, None removes a variable."""
    variables = {**os.environ, **ENVIRONMENT, **(env or {})}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [str(word) for word in command],
        env={name: value for name, value in variables.items() if value is not None},
        encoding="utf-8",
        **pipes | settings,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()  # which mpirun passes on to its ranks


def finish(process, status=0, stdin=None):
    stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def run(*arguments, ranks=None, status=0, stdin=None, **settings):
    """Runs the program to its end and checks its exit code. It runs under mpirun only if `ranks` is given."""
    launcher = mpirun(ranks) if ranks else []
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as results:
        # A job refuses to send several results through mpirun, so its ranks write them to a file directly.
        past_mpirun = bool(ranks) and "-i" in arguments and "-o" not in arguments
        if past_mpirun:
            launcher += ["sh", "-c", 'exec "$@" >> "$0"', results.name]
        with start([*launcher, PROGRAM, *arguments], **settings) as process:
            finished = finish(process, status, stdin)
        if past_mpirun:
            finished.stdout = results.read()
        return finished


def script(path, *arguments):
    with start([sys.executable, ROOT / path, *arguments]) as process:
        return finish(process).stdout


def only_error(stderr):
    (message,) = [line for line in stderr.splitlines() if line.startswith("error: ")]
    assert "HDF5-DIAG" not in stderr
    return message


def convert(source, output, *flags, status=0):
    return run("convert", "--model", source, "--output", output, *flags, status=status).stderr


def to_lines(requests):
    return "".join(json.dumps(request) + "\n" for request in requests)


def from_lines(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def run_job(model, requests, *flags, device="cpu", **settings):
    return run("--model", model, "--device", device, "-i", "-", *flags, stdin=to_lines(requests), **settings)


def choices_of(text):
    """Returns each result line's list of choices. No line may be an error."""
    results = from_lines(text)
    assert [result["error"] for result in results] == [None] * len(results)
    return [result["response"]["body"]["choices"] for result in results]


def complete(model, requests, *flags, **settings):
    """Runs a job, and returns the first choice for each request."""
    return [choices[0] for choices in choices_of(run_job(model, requests, *flags, **settings).stdout)]


def read_expected(path):
    """Reads the answers recorded from transformers: see tests/fixtures/models/README.md."""
    return json.loads(path.read_text(encoding="utf-8"))


def greedy_request(case):
    return {
        "prompt": case.get("text", case["prompt"]),
        "max_tokens": len(case["greedy"]),
        "temperature": 0,
        "ignore_eos": True,
        "return_token_ids": True,
    }


def logprob_errors(cases, choices):
    """Returns the absolute error against transformers of each token's log-probability.

    Each choice must echo its case's prompt and greedy tokens. The first token has no log-probability.
    """
    errors = []
    for case, choice in zip(cases, choices, strict=True):
        first, *ours = choice["logprobs"]["token_logprobs"]
        assert first is None
        theirs = case["prompt_logprobs"] + case["greedy_logprobs"]
        errors += [abs(our - their) for our, their in zip(ours, theirs, strict=True)]
    return np.array(errors)


def check_equals_transformers(model, cases, *flags, **settings):
    requests = [greedy_request(case) | {"echo": True, "logprobs": 0} for case in cases]
    choices = complete(model, requests, *flags, **settings)
    assert [choice["prompt_token_ids"] for choice in choices] == [case["prompt"] for case in cases]
    assert [choice["token_ids"] for choice in choices] == [case["greedy"] for case in cases]
    largest = logprob_errors(cases, choices).max()
    print(f"largest log-probability error: {largest:.1e}")
    assert largest < 1e-3


def check_prefix_cache(model, *flags, device="cpu", **settings):
    """Checks that jobs with and without the prefix cache both match transformers, in float32.

    Each case is sampled twice, scored whole twice, and scored from the end of its prompt.
    """
    cases = read_expected(model / "expected.json")["cases"]
    requests = []
    for case in cases:
        scoring = {"prompt": case["prompt"] + case["greedy"], "echo": True, "logprobs": 0, "max_tokens": 0}
        requests += [greedy_request(case) | {"n": 2, "logprobs": 0}, scoring, scoring]
        requests.append(scoring | {"logprob_start_len": len(case["prompt"])})
    Path("requests.jsonl").write_text(to_lines(requests))
    job = ["--model", model, "--device", device, "--dtype", "float32", "-i", "requests.jsonl", *flags]
    on, off = run(*job, **settings), run(*job, "--no-enable-prefix-caching", **settings)

    # The second sample and the last scoring can reuse every page before that of the prompt's last token.
    least = sum(2 * ((len(case["prompt"]) - 1) // 16 * 16) for case in cases)
    assert int(re.search(r"took (\d+) prompt tokens from the prefix cache", on.stderr)[1]) >= least > 0
    assert "prefix cache" not in off.stderr
    usages = [[line["response"]["body"]["usage"] for line in from_lines(each.stdout)] for each in (on, off)]
    assert usages[0] == usages[1]
    for results in choices_of(on.stdout), choices_of(off.stdout):
        for index, case in enumerate(cases):
            samples, (first,), (second,), (end,) = results[4 * index : 4 * index + 4]
            assert [sample["token_ids"] for sample in samples] == [case["greedy"]] * 2
            assert logprob_errors([case] * 2, [first, second]).max() < 1e-3
            for choice in [*samples, end]:
                scores = [score for score in choice["logprobs"]["token_logprobs"] if score is not None]
                assert scores == pytest.approx(case["greedy_logprobs"], abs=1e-3)


def forced_drafts(**config):
    return ["--speculative-config", json.dumps(config | {"back_off": False})]


def accepted_drafts(stderr):
    return int(re.search(r"^accepted (\d+) of \d+ draft", stderr, re.M)[1])


def read_profiles(stderr):
    """Parses the tables of `bench --profile` into {kind of step: [{column: cell} for each line]}."""
    profiles = {}
    for kind, header, body in re.findall(r"^(\w+) step, .*\n(op .*)\n((?:.+\n)+?whole step.*)", stderr, re.M):
        assert kind not in profiles
        columns = re.split(" {2,}", header)
        profiles[kind] = []
        for line in body.splitlines():
            name, *cells = line.rsplit(maxsplit=len(columns) - 1)
            numbers = [None if cell == "-" else float(cell.rstrip("%")) for cell in cells]
            profiles[kind].append(dict(zip(columns, [name, *numbers], strict=True)))
    return profiles


def hub_file(model, name, revision=None):
    """Downloads a file with Hugging Face's client, so that a bug in ours cannot turn a test into a skip."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(model, name, revision=revision))
    except Exception as error:  # its kind depends on the hub client's HTTP library
        pytest.skip(f"cannot fetch {model}: {type(error).__name__}")
