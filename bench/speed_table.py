#!/usr/bin/env python3
"""Measures the speed table of docs/performance.md beside a PyTorch baseline, and prints it as Markdown.

All of it takes about 25 minutes on an idle H100, and 16 GB in the temporary folder. Each result is written
to --results as it arrives. Those that are there already stay, unless they are measured again.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program
from speed_chart import draw_chart
from speed_report import Results, baseline_rows, projection, speed_table
from speed_runs import EngineRuns, RunError, describe_device, start_baseline
from speed_suite import H100_SUITE, Json, Suite


def read_results(path: Path) -> Results:
    try:
        results = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {path}: {error}") from error
    if not isinstance(results, dict) or not all(
        isinstance(result, dict) and "device" in result for result in results.values()
    ):
        raise SystemExit(f"{path} does not hold this script's results")
    return results


def write_results(path: Path, results: Results) -> None:
    """A run that is killed leaves a whole file."""
    draft = path.with_name(path.name + ".partial")
    try:
        draft.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise SystemExit(f"cannot write {path}: {error}") from error


def choose(names: list[str], prefixes: list[str]) -> list[str]:
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in names):
            raise SystemExit(f"no row begins with {prefix!r}; there are {', '.join(names)}")
    return [name for name in names if name.startswith(tuple(prefixes))]


def measure(
    suite: Suite, arguments: argparse.Namespace, flags: list[str], results: Results, scratch: Path
) -> list[str]:
    """Returns the names of the rows that failed."""
    begun = time.monotonic()

    def say(message: str) -> None:
        print(f"[{time.monotonic() - begun:4.0f} s] {message}", file=sys.stderr, flush=True)

    engine = EngineRuns(suite, arguments.program, ["--device", arguments.device, *flags], scratch)
    tasks = suite.baseline_tasks()
    runs: dict[str, Callable[[], Json]] = engine.measurements()
    names = choose([*tasks, *runs], arguments.rows)
    if not names:
        return []
    device = describe_device(arguments.device)
    failed = []
    with contextlib.ExitStack() as stack:
        # All that is not timed happens at once, and is over before anything is timed.
        with ThreadPoolExecutor() as pool:
            needed = any(name.startswith(("start", "serve", "text")) for name in names)
            writing = pool.submit(engine.write_checkpoint) if needed else None
            settings = {"device": arguments.device, "warm_seconds": arguments.warm_seconds}
            baselines = {
                name: stack.enter_context(start_baseline(task | settings, scratch / f"{name}.log"))
                for name, task in tasks.items()
                if name in names
            }
            for name, baseline in baselines.items():
                baseline.wait_until_compiled()
                say(f"done with compiling {name}")
                runs[name] = baseline.measure
        if writing and writing.exception():
            say(f"there is no checkpoint: {writing.exception()}")
        say("prepared")
        for name in names:
            try:
                results[name] = runs[name]() | device
            except RunError as error:
                say(f"{name} failed: {error}")
                failed.append(name)
                continue
            write_results(arguments.results, results)
            say(f"{name}: {json.dumps(results[name])}")
    return failed


def main(suite: Suite = H100_SUITE, words: Sequence[str] | None = None) -> None:
    parser = program.argument_parser(__doc__)
    add = parser.add_argument
    add("--results", type=Path, required=True, metavar="JSON", help="made, or added to")
    add(
        "--rows",
        nargs="*",
        default=[""],
        metavar="PREFIX",
        help="measure those whose names begin so, such as torch, one, verify, share, start, prefix, "
        "batch, fp8, reproducible, text or serve (default: all; with no prefix, none)",
    )
    add("--merge", nargs="+", default=[], type=Path, metavar="JSON", help="first take these runs' results")
    add("--chart", type=Path, metavar="SVG", help="draw the rows that have a baseline")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--warm-seconds", type=float, default=4, help="of load before each baseline is timed (default: 4)")
    add("--collective-microseconds", type=float, default=17, help="assumed by the projection (default: 17)")
    arguments, flags = parser.parse_known_args(words)
    if not arguments.collective_microseconds >= 0:
        parser.error("--collective-microseconds must not be negative")

    results = read_results(arguments.results) if arguments.results.exists() else {}
    for path in arguments.merge:
        results |= read_results(path)
    write_results(arguments.results, results)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            failed = measure(suite, arguments, flags, results, Path(scratch))
        if results:
            print(speed_table(suite, results))
            print(projection(suite, results, arguments.collective_microseconds), end="")
        if arguments.chart:
            arguments.chart.write_text(draw_chart(baseline_rows(suite, results)), encoding="utf-8")
    except (OSError, RunError, ValueError) as error:
        raise SystemExit(f"error: {error}") from error
    if failed:
        raise SystemExit(f"these rows failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
