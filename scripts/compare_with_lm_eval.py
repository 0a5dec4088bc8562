#!/usr/bin/env python3
"""Scores small tasks with lm-evaluation-harness, through `infer_dist serve` and through transformers.

It needs `pip install 'lm_eval[hf,api]'`. Both run in float32. The exit code is 1 if a score differs.
"""

import contextlib
import json
import math
import os
import random
import re
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import program
from sample_prompts import PASSAGE


def write_tasks(folder: Path) -> list[str]:
    """Writes a task of each of lm-eval's output types, and returns their names."""
    chance = random.Random(1)
    words = PASSAGE.split()
    gaps = []
    for place in chance.sample(range(20, len(words)), 60):
        choices = sorted({words[place], *chance.sample(words, 3)})
        gap = {"before": " ".join(words[max(place - 60, 0) : place]), "word": words[place]}
        gaps.append(gap | {"choices": choices, "right": choices.index(words[place])})
    first_word = {"function": "regex", "regex_pattern": r"\S+"}
    tasks: dict[str, program.Json] = {
        "multiple_choice": {"doc_to_target": "right", "doc_to_choice": "choices"},
        "loglikelihood": {"doc_to_target": " {{word}}"},
        "generate_until": {
            "doc_to_target": "word",
            "generation_kwargs": {"until": [".", ",", "\n"], "max_gen_toks": 8, "do_sample": False},
            "filter_list": [{"name": "word", "filter": [first_word, {"function": "take_first"}]}],
        },
        "loglikelihood_rolling": {"doc_to_text": "", "doc_to_target": "before"},
    }
    data = folder / "gaps.jsonl"
    data.write_text("".join(json.dumps(gap) + "\n" for gap in gaps))
    shared = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(data)}}}
    for kind, task in tasks.items():
        config = shared | {"task": kind, "output_type": kind, "test_split": "test", "doc_to_text": "before"}
        (folder / f"{kind}.yaml").write_text(json.dumps(config | task))
    return list(tasks)


@contextlib.contextmanager
def serving(command: list[object]) -> Iterator[str]:
    """Runs a server until the block ends, and yields its URL."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=program.environment(), stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            for line in server.stderr or ():
                log += line
                if found := re.match(r"serving .* on (\S+)$", line):
                    yield found[1]
                    return
            raise SystemExit(f"{log}the server did not start")
        finally:
            server.send_signal(signal.SIGUSR1)
            server.communicate()


def evaluate(folder: Path, tasks: list[str], backend: str, settings: str) -> dict[str, float]:
    command: list[object] = [sys.executable, "-m", "lm_eval", "--model", backend, "--model_args", settings]
    command += ["--include_path", folder, "--tasks", ",".join(tasks), "--batch_size", 8, "--device", "cpu"]
    program.run([*command, "--output_path", folder / backend])
    (path,) = (folder / backend).rglob("results*.json")
    return {
        f"{task} {name.split(',')[0]}": value
        for task, scores in json.loads(path.read_text())["results"].items()
        for name, value in scores.items()
        if "," in name and "stderr" not in name
    }


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--ranks", type=int, default=1)
    arguments, flags = parser.parse_known_args()
    os.environ["INFER_DIST_API_KEY"] = os.environ["OPENAI_API_KEY"] = secrets.token_hex(16)
    command = ["mpirun", "--oversubscribe", "-np", arguments.ranks, arguments.program, "serve", "--port", 0]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tasks = write_tasks(folder)
        with serving([*command, "--model", arguments.model, "--dtype", "float32", *flags]) as url:
            settings = f"model={arguments.model},base_url={url}/v1/completions"
            ours = evaluate(folder, tasks, "local-completions", settings)
        theirs = evaluate(folder, tasks, "hf", f"pretrained={arguments.model},dtype=float32")
    for name, score in theirs.items():
        print(f"{name:40} {ours[name]:14.6f} {score:14.6f}")
    if not all(math.isclose(ours[name], score, rel_tol=1e-4) for name, score in theirs.items()):
        raise SystemExit("the scores differ")


if __name__ == "__main__":
    main()
