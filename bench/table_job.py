#!/usr/bin/env python3
"""Times a job from Parquet to Parquet beside the same job from JSON Lines, and prints one JSON object.

The model has random weights and a made-up tokenizer. Beside its prompt, each row has a column of 1 KB that
the table job carries through. The two jobs take turns, and each is timed from its start to its exit.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

SCRIPTS = Path(__file__).resolve().parent.parent / "scripts"
sys.path.insert(0, str(SCRIPTS))
import program  # noqa: E402
from model_shapes import CONFIGS  # noqa: E402
from text_requests import RandomText  # noqa: E402


def make_model(executable: Path, config: program.Json, folder: Path) -> Path:
    (folder / "config.json").write_text(json.dumps(config))
    size = min(config["vocab_size"] - 3, 128_000)  # the tokenizer adds its special tokens
    script = SCRIPTS / "make_random_tokenizer.py"
    command = [sys.executable, str(script), f"--size={size}", f"--output={folder / 'tokenizer.json'}"]
    subprocess.run(command, stdout=sys.stderr, check=True)
    program.run(
        [executable, "convert", "--model", folder, "--load-format", "dummy", "--output", folder / "model"]
    )
    return folder / "model"


def write_inputs(folder: Path, count: int, input_len: int, fields: program.Json) -> None:
    text = RandomText(folder / "tokenizer.json")
    prompts = [text.draw(input_len - text.special_tokens) for _ in range(count)]
    notes = [random.Random(row).randbytes(512).hex() for row in range(count)]
    pq.write_table(pa.table({"text": prompts, "note": notes}), folder / "in.parquet")
    (folder / "in.jsonl").write_text(
        "".join(json.dumps({"prompt": prompt} | fields) + "\n" for prompt in prompts)
    )


def require_equal_work(folder: Path) -> None:
    usages = [completion["usage"] for completion in program.read_completions(folder / "out.jsonl")]
    table = pq.read_table(folder / "out.parquet")
    for name in "prompt_tokens", "completion_tokens":
        if table[name].to_pylist() != [usage[name] for usage in usages]:
            raise SystemExit(f"the two jobs differ in {name}")


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument(
        "--config", type=Path, help="a config.json (default: Llama-3.1-8B's, which takes 16 GB in TMPDIR)"
    )
    parser.add_argument("--input-len", type=int, default=128)
    parser.add_argument("--output-len", type=int, default=128)
    parser.add_argument("--num-prompts", type=int, default=4000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments, flags = parser.parse_known_args()
    config = json.loads(arguments.config.read_text()) if arguments.config else CONFIGS["llama-3.1-8b"]
    fields = {"max_tokens": arguments.output_len, "ignore_eos": True, "temperature": 0.8, "top_p": 0.95}
    kinds = {"jsonl": [], "parquet": ["--template", "{{ text }}", "--request-defaults", json.dumps(fields)]}
    seconds: dict[str, list[float]] = {kind: [] for kind in kinds}

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = make_model(arguments.program, config, folder)
        write_inputs(folder, arguments.num_prompts, arguments.input_len, fields)

        def time_job(kind: str, *more: object) -> float:
            job = program.job_command(
                arguments.program, 1, model, folder / f"in.{kind}", folder / f"out.{kind}"
            )
            start = time.monotonic()
            program.run([*job, "--overwrite", *kinds[kind], *more, *flags])
            return round(time.monotonic() - start, 2)

        time_job("parquet", "--limit", 8)  # fills the page cache and the GEMM tuning cache
        for repeat in range(arguments.repeats):
            # The order alternates, so that a GPU that is heating up favours neither.
            for kind in sorted(kinds, reverse=repeat % 2 == 1):
                seconds[kind].append(time_job(kind))
        require_equal_work(folder)

    ratio = statistics.mean(seconds["parquet"]) / statistics.mean(seconds["jsonl"])
    figures = {f"{kind}_seconds": times for kind, times in seconds.items()}
    print(json.dumps({"requests": arguments.num_prompts, **figures, "time_ratio": round(ratio, 3)}))


if __name__ == "__main__":
    main()
