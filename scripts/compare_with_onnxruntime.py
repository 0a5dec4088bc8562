#!/usr/bin/env python3
"""Compares `infer_dist graph` with ONNX Runtime on exports of the published ResNet-50, ViT, BERT and GPT-2.

It needs torch, transformers, onnx, onnxscript, onnxruntime and safetensors. The exit code is 1 if an
output differs.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file, save_file

from onnx_exports import PUBLISHED, export, published_model, sample_inputs

TOLERANCE = 2e-5  # as a share of the output's largest magnitude


def compare(options: argparse.Namespace, name: str, folder: Path) -> bool:
    model, size = published_model(name), 224 if name in ("resnet", "vit") else 32
    path, given, result = folder / "model.onnx", folder / "in.safetensors", folder / "out.safetensors"
    export(model, size, path, dynamo=options.exporter == "new", opset=20)
    inputs = {key: array.numpy() for key, array in sample_inputs(model, 3, size).items()}
    save_file(inputs, given)
    (expected,) = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"]).run(
        None, inputs
    )
    agrees = True
    for ranks in options.ranks:
        command = [
            "mpirun",
            "--oversubscribe",
            "--bind-to",
            "none",
            "-np",
            str(ranks),
            options.program,
            "graph",
        ]
        subprocess.run(
            [*command, "--model", path, "-i", given, "-o", result, "--device", options.device, "--share-gpu"],
            check=True,
        )
        difference = np.abs(load_file(result)["output"] - expected).max() / np.abs(expected).max()
        print(f"{name} on {ranks} ranks: the outputs differ by {difference:.1e}", flush=True)
        agrees &= bool(difference <= TOLERANCE)
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/infer_dist")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--models", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--exporter", choices=["old", "new"], default="new")
    parser.add_argument("--ranks", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = [compare(options, name, Path(folder)) for name in options.models]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
