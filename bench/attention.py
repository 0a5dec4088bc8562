#!/usr/bin/env python3
"""Times our attention kernels beside other libraries', on 32 query and 8 KV heads in bfloat16.

Ours, and FlashInfer if it is installed, read shuffled pages. PyTorch's two read a contiguous cache. It needs
PyTorch and this checkout's Python module.
"""

import argparse
import importlib.util
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from attention_contenders import COLUMNS, KV_HEADS, QUERY_HEADS, Contender, Group, Inputs, Shape

# Of an output row, relative to its length. Two right kernels differ by about a fifth of it in bfloat16.
TOLERANCE = 0.02
CELL_WIDTH = 15


@dataclass(frozen=True)
class Row:
    groups: list[Group]
    unit: Literal["TFLOP/s", "GB/s", "us"]

    def copies(self) -> int:
        """Of the cache: together they are several times the size of L2."""
        if self.groups[0].queries > 1:
            return 3
        return 32 if sum(group.count * group.keys for group in self.groups) < 10_000 else 6

    def figure(self, shape: Shape, microseconds: float) -> str:
        sizes = shape.head_size + shape.value_size
        if self.unit == "TFLOP/s":
            # Two operations for each term of the two products, and half of the pairs are masked.
            pairs = sum(group.count * group.queries * group.keys for group in self.groups)
            return f"{pairs * QUERY_HEADS * sizes / microseconds / 1e6:.0f}"
        if self.unit == "GB/s":
            keys = sum(group.count * group.keys for group in self.groups)
            return f"{keys * KV_HEADS * sizes * 2 / microseconds / 1e3:.0f}"
        return f"{microseconds:.1f}"


ROWS = {
    "prefill_16x1024": Row([Group(16, 1024, 1024)], "TFLOP/s"),
    "prefill_4x4096": Row([Group(4, 4096, 4096)], "TFLOP/s"),
    "prefill_1x16384": Row([Group(1, 16384, 16384)], "TFLOP/s"),
    "decode_1x1024": Row([Group(1, 1, 1024)], "us"),
    "decode_1x32768": Row([Group(1, 1, 32768)], "us"),
    "decode_16x4096": Row([Group(16, 1, 4096)], "GB/s"),
    "decode_64x2048": Row([Group(64, 1, 2048)], "GB/s"),
    "decode_256x512": Row([Group(256, 1, 512)], "GB/s"),
    "decode_skewed": Row([Group(1, 1, 65536), Group(63, 1, 1024)], "GB/s"),
    "mixed": Row([Group(1, 2048, 2048), Group(128, 1, 2048)], "us"),
}


def check_output(name: str, output: torch.Tensor, expected: torch.Tensor) -> None:
    error = ((output.float() - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()
    if not error < TOLERANCE:
        raise SystemExit(f"{name} differs from cuDNN: a row of its output is off by {error:.1%}")


def median_microseconds(contenders: dict[str, Contender], rounds: int) -> dict[str, float]:
    """Of a call, replayed from a graph that holds one for each copy of the cache.

    The contenders take turns, and another begins each round, so that the card's changing clocks favour none.
    """
    graphs = {name: torch.cuda.CUDAGraph() for name in contenders}
    for name, graph in graphs.items():
        with torch.cuda.graph(graph):
            for call in contenders[name].calls:
                call()
        graph.replay()
    torch.cuda.synchronize()
    names = list(graphs)
    times: dict[str, list[float]] = {name: [] for name in names}
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            start.record()
            graphs[name].replay()
            stop.record()
            stop.synchronize()
            times[name].append(start.elapsed_time(stop) * 1e3 / len(contenders[name].calls))
    return {name: statistics.median(samples) for name, samples in times.items()}


def write_trace(path: Path, contender: Contender) -> None:
    assert contender.attention is not None
    contender.calls[-1]()
    try:
        trace = contender.attention.trace()
    except ValueError as error:
        raise SystemExit(f"--trace: {error}") from error
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(trace)


def run_row(name: str, shape: Shape, arguments: argparse.Namespace, notes: dict[str, str]) -> str:
    row = ROWS[name]
    inputs = Inputs(row.groups, shape, row.copies())
    expected = COLUMNS["torch_cudnn"](inputs).output().float()
    contenders = {}
    for column in arguments.columns:
        if column == "in_turn" and len(row.groups) == 1:
            continue
        try:
            contender = COLUMNS[column](inputs)
            output = contender.output()
        except (ImportError, RuntimeError, ValueError) as error:
            if column == "ours":
                raise
            notes.setdefault(column, f"{name}: {str(error).splitlines()[0]}")
            continue
        check_output(f"{column} on {name}", output, expected)
        contenders[column] = contender
    if arguments.trace:
        write_trace(arguments.trace / f"{name}.json", contenders["ours"])

    times = median_microseconds(contenders, arguments.rounds)
    cells = {column: row.figure(shape, time) for column, time in times.items()}
    for column in list(times)[1:]:
        cells[column] += f" {times[column] / times['ours']:5.2f}x"
    return table_line(name, row.unit, [cells.get(column, "-") for column in arguments.columns])


def table_line(name: str, unit: str, cells: list[str]) -> str:
    return f"{name:16} {unit:8}{cells[0]:>7}" + "".join(f"{cell:>{CELL_WIDTH}}" for cell in cells[1:])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", default=[""], metavar="PREFIX", help=f"of {', '.join(ROWS)} (default: all)")
    add(
        "--columns",
        nargs="+",
        choices=COLUMNS,
        metavar="NAME",
        help=f"of {', '.join(COLUMNS)} (default: all)",
    )
    add("--head-size", type=int, default=128, help="of Q and K (default: 128)")
    add("--value-size", type=int, help="of V (default: the head size)")
    add("--page-size", type=int, default=16, help="in tokens; 0 is a contiguous cache (default: 16)")
    add("--layout", choices=["HND", "NHD"], default="HND", help="of our cache (default: HND)")
    add("--rounds", type=int, default=9, help="timings to take the median of (default: 9)")
    add("--trace", type=Path, metavar="FOLDER", help="write each row's trace; needs a build that traces")
    arguments = parser.parse_args()

    for flag, least in (("head_size", 1), ("value_size", 1), ("page_size", 0), ("rounds", 1)):
        value = getattr(arguments, flag)
        if value is not None and value < least:
            parser.error(f"--{flag.replace('_', '-')} must be at least {least}")
    for prefix in arguments.rows:
        if not any(name.startswith(prefix) for name in ROWS):
            parser.error(f"no row begins with {prefix!r}")
    arguments.rows = [name for name in ROWS if name.startswith(tuple(arguments.rows))]
    installed = [name for name in COLUMNS if name != "flashinfer" or importlib.util.find_spec(name)]
    arguments.columns = [name for name in COLUMNS if name in ["ours", *(arguments.columns or installed)]]
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    value_size = arguments.value_size or arguments.head_size
    shape = Shape(arguments.head_size, value_size, arguments.page_size, arguments.layout)
    torch.manual_seed(0)
    cache = f"pages of {shape.page_size}" if shape.page_size else "a contiguous cache"
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    )
    print(f"Heads of {shape.head_size}/{shape.value_size}, {cache}, {shape.layout}.", end=" ")
    print("A ratio is that column's time over ours: above 1, ours is faster.")
    print(table_line("", "", arguments.columns))
    notes: dict[str, str] = {}
    for name in arguments.rows:
        print(run_row(name, shape, arguments, notes), flush=True)
    for column, note in notes.items():
        print(f"{column} did not run {note}")


if __name__ == "__main__":
    main()
