#!/usr/bin/env python3
"""Times LLM.generate and a batch job on the same random prompts, and prints their rates as one JSON object.

Both rates leave out the start-up. That of LLM.generate covers the whole call, with its result objects.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program
from infer_dist import LLM, SamplingParams
from job_throughput import reported_rate


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.epilog = None
    parser.add_argument("--model", required=True, help="only its config.json is read: the weights are random")
    parser.add_argument("--input-len", type=int, default=128)
    parser.add_argument("--output-len", type=int, default=128)
    parser.add_argument("--num-prompts", type=int, default=3000)
    parser.add_argument("--vocabulary", type=int, default=2048, help="prompts use token ids below this")
    arguments = parser.parse_args()

    generator = random.Random(0)
    prompts = [
        generator.choices(range(arguments.vocabulary), k=arguments.input_len)
        for _ in range(arguments.num_prompts)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        requests, results = Path(scratch, "requests.jsonl"), Path(scratch, "results.jsonl")
        program.write_greedy_requests(requests, prompts, arguments.output_len)
        job = [arguments.program, "--model", arguments.model, "-i", requests, "-o", results]
        job_rate = reported_rate(program.run([*job, "--load-format", "dummy"], show_log=True))
        expected = [body["choices"][0]["token_ids"] for body in program.read_completions(results)]
    if job_rate is None:
        raise SystemExit("the job reported no rate")

    llm = LLM(arguments.model, load_format="dummy")
    start = time.monotonic()
    outputs = llm.generate(
        prompts, SamplingParams(temperature=0, max_tokens=arguments.output_len, ignore_eos=True)
    )
    seconds = time.monotonic() - start
    generated = [output.outputs[0].token_ids for output in outputs]
    if [len(tokens) for tokens in generated] != [arguments.output_len] * arguments.num_prompts:
        raise SystemExit("LLM.generate gave the wrong token counts")

    rate = arguments.num_prompts * arguments.output_len / seconds
    figures = {
        "job_output_tokens_per_second": job_rate,
        "llm_output_tokens_per_second": round(rate, 1),
        "llm_over_job": round(rate / job_rate, 3),
        "equal_outputs": sum(ours == theirs for ours, theirs in zip(generated, expected, strict=True)),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
