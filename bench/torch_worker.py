"""Times one piece of the PyTorch baseline, for speed_table.py.

Its argument is a JSON object: "device", "warm_seconds", and either "read_bytes", or a decoder's "config" with
"sequences", "new_tokens" and "context". It compiles, prints "ready" and waits for a line, so that many
can compile at once and then be timed one by one. Then it prints the "seconds" that one run takes.
"""

import contextlib
import gc
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from torch_decoder import Decoder

SAMPLES = 7
# Long enough that the wait for the device at its end does not count.
SAMPLE_SECONDS = 0.05


def make_work(task: dict[str, Any], whole: bool) -> Callable[[], object]:
    """One layer is enough to compile a decoder."""
    if "read_bytes" in task:
        matrix = torch.rand(task["read_bytes"] // (4 * 8192), 8192, device=task["device"])
        if not matrix.is_cuda:
            return lambda: matrix.sum(dim=1)
        from read_kernel import bind_reading  # Triton comes only with PyTorch for GPUs

        return bind_reading(matrix)
    config = task["config"]
    decoder = Decoder(config, config["num_hidden_layers"] if whole else 1, task["device"], torch.bfloat16)
    return decoder.bind(decoder.random_batch(task["sequences"], task["new_tokens"], task["context"]))


def seconds_of_run(work: Callable[[], object], warm_seconds: float, on_gpu: bool) -> float:
    """The median. Warming up brings a GPU down to the clocks that it holds in a long job."""

    def mean_seconds(run: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            run()
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    # Short runs share a graph, so that the gap between two launches does not count either.
    runs = 4 if mean_seconds(work, 1) < SAMPLE_SECONDS and on_gpu else 1
    replay = work
    if on_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(runs):
                work()
        replay = graph.replay
    warm = time.perf_counter() + warm_seconds
    count = 1 + int(SAMPLE_SECONDS / mean_seconds(replay, 1))
    while time.perf_counter() < warm:
        mean_seconds(replay, count)
    return statistics.median(mean_seconds(replay, count) for _ in range(SAMPLES)) / runs


def main() -> None:
    task = json.loads(sys.argv[1])
    on_gpu = task["device"] == "cuda"
    with torch.no_grad(), sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if on_gpu else contextlib.nullcontext():
        make_work(task, whole=False)()
        gc.collect()
        torch.cuda.empty_cache()
        print("ready", flush=True)
        if sys.stdin.readline():
            seconds = seconds_of_run(make_work(task, whole=True), task["warm_seconds"], on_gpu)
            print(json.dumps({"seconds": seconds, "torch": torch.__version__}))


if __name__ == "__main__":
    main()
