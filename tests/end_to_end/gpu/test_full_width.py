"""The tuned kernels at Llama-8B's layer sizes, against float32 transformers. `pytest -rP` shows errors."""

import collections
import gc
import importlib.util
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import choices_of, run, to_lines
from model_shapes import CONFIGS

CONFIG = CONFIGS["llama-3.1-8b"] | {
    "num_hidden_layers": 3,
    "vocab_size": 32000,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
# The upper ends of the ranges of rows whose errors are judged apart, since each may take other kernels.
ROW_RANGES = [1, 8, 32, 256, 1024, 8192]
PREFILL_LENGTHS = [3, 4, 5, 6, 7, 8] * 4 + [9, 16, 17, 24, 31, 32, 33, 64, 100, 256, 257, 700, 2048, 5000]
# The rows of each decode step in turn.
DECODE_ROWS = (
    [1000, 600, 300, 256, 200, 128, 100, 64, 33, 32, 32, 24, 17, 16, 16, 9] + [8] * 8 + [4] * 8 + [2] * 16
)
SCORED_TOKENS = 200  # at the end of a prompt; a step has room for that many logit rows


def complete(prompts, fields, *flags):
    """For each prompt, its tokens with the generated ones, and the log-probabilities of the last of them."""
    settings = {"temperature": 1, "logprobs": 0, "ignore_eos": True, "return_token_ids": True}
    requests = [{"prompt": prompt} | settings | own for prompt, own in zip(prompts, fields, strict=True)]
    Path("requests.jsonl").write_text(to_lines(requests))
    job = ["--model", "model", "--device", "cuda", "-i", "requests.jsonl", "--num-gpu-blocks-override", 4096]
    choices = choices_of(run(*job, "--no-enable-prefix-caching", *flags).stdout)
    return [
        (
            prompt + choice["token_ids"],
            [score for score in choice["logprobs"]["token_logprobs"] if score is not None],
        )
        for prompt, (choice,) in zip(prompts, choices, strict=True)
    ]


def sequences_alone(draw, flags):
    """One runs at a time, so a prefill step has its prompt's length, and a decode step one row."""
    fields = [
        {"max_tokens": 6, "echo": True, "logprob_start_len": max(length - SCORED_TOKENS, 1)}
        for length in PREFILL_LENGTHS
    ]
    results = complete(list(map(draw, PREFILL_LENGTHS)), fields, "--max-num-seqs", 1, *flags)
    for length, (tokens, scores) in zip(PREFILL_LENGTHS, results, strict=True):
        yield (
            tokens,
            scores,
            [("prefill", length)] * (min(length - 1, SCORED_TOKENS) + 1) + [("decode", 1)] * 5,
        )


def sequences_together(draw, flags):
    """All prompts fit the first step, and the sequences leave so that the later steps have DECODE_ROWS."""
    decodes = [sum(rank < rows for rows in DECODE_ROWS) for rank in range(DECODE_ROWS[0])]
    random.Random(1).shuffle(decodes)
    prompts = [draw(100 if count > 10 else 4) for count in decodes]
    steps = [("prefill", sum(map(len, prompts)))] + [("decode", rows) for rows in DECODE_ROWS]
    for count, (tokens, scores) in zip(
        decodes, complete(prompts, [{"max_tokens": count + 1} for count in decodes], *flags), strict=True
    ):
        if count >= 6:  # transformers would take too long for all
            yield tokens, scores, steps[: count + 1]


@pytest.fixture
def torch():
    """PyTorch. Its cache of GPU memory is emptied afterwards, since later tests need an idle GPU."""
    module = pytest.importorskip("torch")
    yield module
    gc.collect()
    module.cuda.empty_cache()


@pytest.mark.parametrize("fp8", [False, True])
def test_gpu_at_full_width_for_every_count_of_rows(one_gpu, torch, fp8):
    """The peer is transformers in bf16, or in float32 with rounded operands, whose sums lose nothing."""
    if not importlib.util.find_spec("transformers"):
        pytest.skip("transformers is not installed")
    from make_random_checkpoint import write_checkpoint

    write_checkpoint(CONFIG, Path("model"), sharp=True)
    generator = random.Random(0)

    def draw(length):
        return generator.choices(range(CONFIG["vocab_size"]), k=length)

    flags = ["--quantization", "fp8"] if fp8 else []
    with ThreadPoolExecutor() as pool:
        jobs = pool.submit(lambda: [*sequences_alone(draw, flags), *sequences_together(draw, flags)])
        from reference_model import ReferenceModel  # meanwhile, since it is slow

        device = "cuda" if torch.cuda.is_available() else "cpu"
        precise, peer = (
            ReferenceModel("model", dtype, device, "sdpa")
            for dtype in ("float32", "float32" if fp8 else "bfloat16")
        )
        if fp8:
            peer.round_layers_to_fp8()

    errors = collections.defaultdict(list)
    for tokens, ours, steps in jobs.result():
        # PyTorch prepares its attention anew for each length. Later tokens change no earlier score.
        padded, last = tokens + [0] * (-len(tokens) % 128), len(tokens) - 1
        truth, theirs = (model.score(padded).given[last - len(ours) : last] for model in (precise, peer))
        for (kind, rows), true, our, their in zip(steps, truth, ours, theirs, strict=True):
            errors[kind, min(end for end in ROW_RANGES if rows <= end)].append((our - true, their - true))
    means = {group: np.abs(pairs).mean(axis=0) for group, pairs in sorted(errors.items())}
    for (kind, rows), (ours, theirs) in means.items():
        count = len(errors[kind, rows])
        print(f"{kind:7} up to {rows:4} rows, {count:4} tokens: ours {ours:.4f}, transformers {theirs:.4f}")
    assert len(means) == 2 * (len(ROW_RANGES) - 1)
    assert [group for group, (ours, theirs) in means.items() if not ours < (1.4 if fp8 else 2) * theirs] == []
