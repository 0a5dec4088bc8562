#!/usr/bin/env python3
"""Times `infer_dist graph` on ResNet-50 and BERT-base with random weights, for the table of docs/onnx.md.

On a GPU the models are float16, and the peer is PyTorch, replayed from a CUDA Graph. On the CPU they are
float32, and the peer is ONNX Runtime. It needs torch, transformers, onnx, onnxruntime and safetensors, and
`scripts` on PYTHONPATH.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from safetensors.torch import load_file, save_file

from onnx_exports import FirstOutput, export, random_model, sample_inputs

SIZES = {"resnet": 224, "bert": 128}


def milliseconds(run: Callable[[], object], wait: Callable[[], None], count: int) -> float:
    run()
    wait()
    begun = time.perf_counter()
    for _ in range(count):
        run()
    wait()
    return 1000 * (time.perf_counter() - begun) / count


def replayed(module: Any, inputs: list[Any], count: int) -> tuple[float, Any]:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            module(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = module(*inputs)
    return milliseconds(graph.replay, torch.cuda.synchronize, count), output


def time_pytorch(model: Any, inputs: dict[str, Any], count: int, compiled: bool) -> tuple[float, Any]:
    """With cuDNN's autotuning and channels-last images, as for PyTorch's best speed."""
    torch.backends.cudnn.benchmark = True
    arrays = [array.cuda() for array in inputs.values()]
    if "pixel_values" in inputs:
        model = model.to(memory_format=torch.channels_last)
        arrays = [arrays[0].contiguous(memory_format=torch.channels_last)]
    else:
        # Given a mask of two axes, transformers reads it on the host, which a capture forbids.
        arrays[1] = arrays[1].bool()[:, None, None, :]
    module = FirstOutput(model.cuda()).eval()
    with torch.no_grad():
        return replayed(torch.compile(module, dynamic=False) if compiled else module, arrays, count)


def time_onnx_runtime(path: Path, inputs: dict[str, Any], count: int) -> tuple[float, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    arrays = {name: array.numpy() for name, array in inputs.items()}
    return milliseconds(lambda: session.run(None, arrays), lambda: None, count), torch.tensor(
        session.run(None, arrays)[0]
    )


def time_ours(
    options: argparse.Namespace, path: Path, inputs: dict[str, Any], count: int
) -> tuple[float, Any]:
    given, result = options.folder / "inputs.safetensors", options.folder / "outputs.safetensors"
    save_file(inputs, given)
    command = [
        options.program,
        "graph",
        "--model",
        path,
        "-i",
        given,
        "-o",
        result,
        "--device",
        options.device,
    ]
    printed = subprocess.check_output([*command, "--repeat", str(count), *(["--profile"] * options.profile)])
    return json.loads(printed)["milliseconds"], load_file(result)["output"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the exported models, which later runs reuse")
    parser.add_argument("--program", default="build/infer_dist")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--models", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--batches", nargs="*", type=int, default=[1, 64])
    parser.add_argument("--compile", action="store_true", help="also time torch.compile, which takes minutes")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"

    peer_name = "PyTorch" if on_gpu else "ONNX Runtime"
    print(f"| Model | Batch | infer_dist, ms | {peer_name}, ms | torch.compile, ms | Difference |")
    for name in options.models:
        torch.manual_seed(0)
        model = random_model(name).to(torch.float16 if on_gpu else torch.float32)
        path = options.folder / f"{name}-{options.device}.onnx"
        if not path.exists():
            export(model, SIZES[name], path, dynamo=True, opset=20)
        for batch in options.batches:
            inputs = sample_inputs(model, batch, SIZES[name])
            count = 200 if on_gpu else 5
            ours, output = time_ours(options, path, inputs, count)
            peer, expected = (
                time_pytorch(model, inputs, count, False)
                if on_gpu
                else time_onnx_runtime(path, inputs, count)
            )
            difference = (output.float() - expected.float().cpu()).abs().max() / expected.abs().max().item()
            compiled = f"{time_pytorch(model, inputs, count, True)[0]:.3f}" if options.compile else ""
            print(
                f"| {name} | {batch} | {ours:.3f} | {peer:.3f} | {compiled} | {difference:.1e} |", flush=True
            )


if __name__ == "__main__":
    main()
