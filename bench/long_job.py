#!/usr/bin/env python3
"""Runs a job of ten thousand short text requests and one of a million, and prints as one JSON object their
peak host memory, and the long one's rate in each tenth of its requests.

The model is as small as can be, with random weights, so that the host's work on a request is what counts.
With --table, the jobs go from Parquet to Parquet, and each row also has a column of 1 KB.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/tiny-llama"
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2}
FIELDS = {"max_tokens": 2, "stop": "\n"}


def make_model(executable: Path, folder: Path) -> Path:
    source = shutil.copytree(EXAMPLE, folder / "source", ignore=shutil.ignore_patterns("*.safetensors"))
    config = source / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | SIZES | HEADS))
    program.run(
        [executable, "convert", "--model", source, "--load-format", "dummy", "--output", folder / "model"]
    )
    return folder / "model"


def random_prompts(count: int) -> Iterator[str]:
    """No two prompts are alike, and each fills a page, so the prefix cache keeps turning over."""
    chance = random.Random(1)
    for _ in range(count):
        yield " ".join("".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(4))


def write_requests(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for index, prompt in enumerate(random_prompts(count)):
            print(json.dumps({"custom_id": f"request-{index}", "prompt": prompt} | FIELDS), file=file)


def write_table(path: Path, count: int) -> None:
    """All rows are in one row group, as pandas writes them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    chance = random.Random(2)
    columns = {
        "id": [f"request-{index}" for index in range(count)],
        "prompt": list(random_prompts(count)),
        "note": pa.array((chance.randbytes(512).hex() for _ in range(count)), pa.string()),
    }
    pq.write_table(pa.table(columns), path, row_group_size=count)


def count_good_results(path: Path) -> int:
    if path.suffix != ".parquet":
        return sum(1 for _ in program.read_completions(path))
    import pyarrow.parquet as pq

    return int(pq.read_table(path, columns=["error"])["error"].null_count)


def in_another_process(work: Callable[..., object], *arguments: object) -> object:
    """A job's peak memory starts at that of the process that starts it, so this one must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(command: list[object], folder: Path, count: int, table: bool) -> program.Json:
    ending = "parquet" if table else "jsonl"
    requests, results = folder / f"requests{count}.{ending}", folder / f"results{count}.{ending}"
    in_another_process(write_table if table else write_requests, requests, count)
    journal = Path(f"{results}.partial")
    journal.touch()
    words = [str(word) for word in [*command, "-i", requests, "-o", results]]
    marks: list[tuple[int, float, float]] = []  # results so far, and the time by the clock and of the CPU
    with journal.open("rb") as lines, subprocess.Popen(words, env=program.environment()) as process:
        done = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            time.sleep(0.02)
            done += lines.read().count(b"\n")
            if done >= max(len(marks) * count // 10, 1):
                marks.append((done, time.monotonic(), cpu_seconds(process.pid)))
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or in_another_process(count_good_results, results) != count:
        raise SystemExit("the job did not complete")
    tenths = [(b[0] - a[0], b[1] - a[1], b[2] - a[2]) for a, b in pairwise(marks) if b[2] > a[2]]
    return {
        "requests": count,
        "peak_host_mib": usage.ru_maxrss // 1024,
        "requests_per_second": [round(requests / wall) for requests, wall, _ in tenths],
        "requests_per_cpu_second": [round(requests / cpu) for requests, _, cpu in tenths],
    }


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument("--requests", type=int, nargs=2, default=[10_000, 1_000_000], metavar=("FEW", "MANY"))
    parser.add_argument("--table", action="store_true")
    arguments, flags = parser.parse_known_args()
    if arguments.table:
        flags += ["--template", "{{ prompt }}", "--id-column", "id", "--request-defaults", json.dumps(FIELDS)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [arguments.program, "--model", make_model(arguments.program, folder), *flags]
        few, many = (measure(command, folder, count, arguments.table) for count in arguments.requests)
    print(json.dumps(many | {"peak_host_mib_of_the_short_job": few["peak_host_mib"]}))


if __name__ == "__main__":
    main()
