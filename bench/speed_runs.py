"""Takes speed_table.py's measurements, each in a process of its own."""

import contextlib
import functools
import json
import os
import re
import secrets
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from speed_suite import CONSTRAINED, Job, Json, Suite, name_of

BENCH = Path(__file__).resolve().parent
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
FLOAT8_WEIGHTS = ("--quantization", "fp8")


class RunError(Exception):
    pass


def run(*command: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        raise RunError(f"{done.stderr}{shlex.join(words)} exited with {done.returncode}")
    return done


def describe_device(device: str) -> Json:
    if device == "cpu":
        return {"device": "CPU"}
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = run(
        "nvidia-smi", "-i", first, "--query-gpu=name,uuid,memory.total", "--format=csv,noheader,nounits"
    )
    name, uuid, mebibytes = query.stdout.strip().split(", ")
    return {"device": f"{name} ({uuid[:12]})", "device_bytes": int(mebibytes) << 20}


class EngineRuns:
    """Of infer_dist, with random weights. `flags` go to each run."""

    def __init__(self, suite: Suite, program: Path, flags: list[str], scratch: Path) -> None:
        self._suite, self._program, self._flags, self._scratch = suite, program, flags, scratch
        self._checkpoint, self._tokenizer = scratch / "checkpoint", scratch / "8b/tokenizer.json"
        for model, config in suite.configs.items():
            (scratch / model).mkdir()
            (scratch / model / "config.json").write_text(json.dumps(config))

    def measurements(self) -> dict[str, Callable[[], Json]]:
        """The short ones first. "start", "serve" and those of text need the checkpoint."""
        suite, bind = self._suite, functools.partial
        runs: dict[str, Callable[[], Json]] = {}
        for model in ("8b", "1b"):
            runs[f"one_{model}"] = bind(self._bench, model)
            runs[f"reproducible_one_{model}"] = bind(self._bench, model, "--reproducible")
        runs["one_mixture"] = bind(self._bench, "mixture")
        runs["fp8_one_8b"] = bind(self._bench, "8b", *FLOAT8_WEIGHTS)
        drafts = {"model": str(self._scratch / "draft"), "num_speculative_tokens": 4, "back_off": False}
        runs["verify"] = bind(self._bench, "8b", "--speculative-config", json.dumps(drafts))
        for ranks in reversed(suite.layouts):
            runs[f"share_{ranks}"] = bind(self._bench, "70b", "--one-rank-of", ranks)
        start = ["--model", self._checkpoint, "--input-len", suite.one_sequence.input_len]
        runs["start"] = bind(self._script, "start_up.py", *start)
        runs["prefix_on"] = bind(self._job, suite.shared_prefix)
        runs["prefix_off"] = bind(self._job, suite.shared_prefix, "--no-enable-prefix-caching")
        for job in suite.batches:
            runs[f"batch_{name_of(job)}"] = bind(self._job, job)
            runs[f"reproducible_batch_{name_of(job)}"] = bind(self._job, job, "--reproducible")
            runs[f"fp8_batch_{name_of(job)}"] = bind(
                self._job, job, *FLOAT8_WEIGHTS, "--kv-cache-dtype", "fp8"
            )
        text = ["--model", self._checkpoint, "--text", self._tokenizer, *suite.batches[0].flags()]
        runs["text"] = bind(self._script, "job_throughput.py", *text)
        for name, fields in ("constrained", CONSTRAINED), ("penalty", {"repetition_penalty": 1.05}):
            runs[f"text_{name}"] = bind(
                self._script, "job_throughput.py", *text, "--fields", json.dumps(fields)
            )
        runs["serve"] = bind(self._serve, suite.batches[0])
        return runs

    def write_checkpoint(self) -> None:
        """It needs no GPU."""
        script = BENCH.parent / "scripts/make_random_tokenizer.py"
        run(sys.executable, script, "--size", self._suite.tokenizer_size, "--output", self._tokenizer)
        run(self._program, "convert", *self._dummy("8b"), "--output", self._checkpoint)

    def _dummy(self, model: str) -> list[object]:
        return ["--model", self._scratch / model, "--load-format", "dummy"]

    def _bench(self, model: str, *flags: object) -> Json:
        sizes = self._suite.one_sequence.flags()
        done = run(self._program, "bench", *self._dummy(model), *sizes, *flags, *self._flags)
        figures: Json = json.loads(done.stdout)
        for part, amount, unit in re.findall(r"(weights|KV cache) ([\d.]+) ([KMG]iB)", done.stderr):
            field = "weight_bytes" if part == "weights" else "cache_bytes"
            figures.setdefault(field, round(float(amount) * UNITS[unit]))  # a draft model's come later
        return figures

    def _job(self, job: Job, *flags: object) -> Json:
        vocabulary = ["--vocabulary", self._suite.configs["8b"]["vocab_size"]]
        return self._script("job_throughput.py", *self._dummy("8b"), *vocabulary, *job.flags(), *flags)

    def _serve(self, job: Job) -> Json:
        """The job's requests as streams, of which twice as many are open as a step has room for."""
        environment = os.environ | {"INFER_DIST_API_KEY": secrets.token_hex()}
        command = [self._program, "serve", "--model", self._checkpoint, "--port", 0, *self._flags]
        with subprocess.Popen(
            list(map(str, command)), env=environment, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                log = ""
                for line in server.stderr or ():
                    log += line
                    if ready := re.fullmatch(r"serving .* on (http://\S+)\n", line):
                        break
                else:
                    raise RunError(f"{log}the server did not start")
                sizes = [
                    "--input-len",
                    job.input_len,
                    "--output-len",
                    job.output_len,
                    "--vocabulary",
                    self._suite.tokenizer_size,
                ]
                load = ["--requests", job.requests, "--streams", min(job.requests, 2048), "--cut-share", 0]
                done = run(
                    sys.executable, BENCH / "serve_load.py", "--url", ready[1], *sizes, *load, env=environment
                )
            finally:
                server.kill()
        figures: Json = json.loads(done.stdout)
        return figures

    def _script(self, name: str, *flags: object) -> Json:
        done = run(sys.executable, BENCH / name, "--program", self._program, *flags, *self._flags)
        figures: Json = json.loads(done.stdout)
        return figures


class BaselineRun:
    """A torch_worker.py, which compiles as soon as it is made."""

    def __init__(self, process: subprocess.Popen[str], task: Json, log: Path) -> None:
        self._process, self._task, self._log = process, task, log

    def wait_until_compiled(self) -> None:
        """If it has failed, `measure` says so."""
        assert self._process.stdout is not None
        for line in self._process.stdout:
            if line == "ready\n":
                return

    def measure(self) -> Json:
        output, _ = self._process.communicate("go\n")
        if self._process.returncode != 0:
            raise RunError(f"{self._log.read_text()}torch_worker.py exited with {self._process.returncode}")
        sizes = {name: value for name, value in self._task.items() if name not in ("config", "device")}
        figures: Json = json.loads(output)
        return sizes | figures


@contextlib.contextmanager
def start_baseline(task: Json, log: Path) -> Iterator[BaselineRun]:
    # The workers are many, so none needs a pool of compilers.
    environment = {"TORCHINDUCTOR_COMPILE_THREADS": "1", **os.environ}
    command = [sys.executable, str(BENCH / "torch_worker.py"), json.dumps(task)]
    pipe = subprocess.PIPE
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, env=environment, stdin=pipe, stdout=pipe, stderr=errors, text=True
        ) as process,
    ):
        try:
            yield BaselineRun(process, task, log)
        finally:
            process.kill()
