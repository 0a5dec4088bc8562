"""Makes tables of speed_table.py's results. A figure whose measurement is missing is left out."""

from dataclasses import dataclass

from speed_suite import Job, Json, Suite, name_of

Results = dict[str, Json]


@dataclass(frozen=True)
class Figure:
    value: float
    devices: frozenset[str]  # that it was measured on


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: Figure | None
    reference_name: str = ""
    reference: Figure | None = None
    decimals: int = 0


def figure(results: Results, name: str, field: str, scale: float = 1) -> Figure | None:
    if results.get(name, {}).get(field) is None:
        return None
    return Figure(results[name][field] * scale, frozenset([results[name]["device"]]))


def baseline_rate(results: Results, steps: dict[str, int], tokens: int) -> Figure | None:
    """Tokens a second, if a request that gives `tokens` takes part in so many of each of the `steps`."""
    if not steps.keys() <= results.keys():
        return None
    seconds = sum(
        count * results[name]["seconds"] / results[name]["sequences"] for name, count in steps.items()
    )
    return Figure(tokens / seconds, frozenset(results[name]["device"] for name in steps))


def job_rate(results: Results, name: str) -> Figure | None:
    return figure(results, name, "job_output_tokens_per_second")


def baseline_rows(suite: Suite, results: Results) -> list[Row]:
    def one_sequence(model: str) -> Row:
        ours = figure(results, f"one_{model}", "output_tokens_per_second")
        baseline = baseline_rate(results, {f"torch_one_{model}": 1}, 1)
        return Row(f"{model.upper()}, one sequence", "tokens/s", ours, "PyTorch", baseline)

    def batch(job: Job) -> Row:
        name = name_of(job)
        steps = {f"torch_prefill_{name}": 1, f"torch_decode_{name}": job.output_len}
        baseline = baseline_rate(results, steps, job.output_len)
        return Row(
            f"8B, {job.describe()}", "tokens/s", job_rate(results, f"batch_{name}"), "PyTorch", baseline
        )

    return [one_sequence("8b"), one_sequence("1b"), *map(batch, suite.batches)]


def other_rows(suite: Suite, results: Results) -> list[Row]:
    text, prefix, ranks = suite.batches[0], suite.shared_prefix, max(suite.layouts)
    bandwidth = left = None
    if read := results.get("torch_read"):
        bandwidth = figure(results, "torch_read", "read_bytes", 1e-9 / read["seconds"])
    if "device_bytes" in (memory := results.get("one_8b", {})):
        left = Figure(
            (memory["device_bytes"] - memory["weight_bytes"]) / 2**30, frozenset([memory["device"]])
        )
    return [
        Row(
            f"8B, {text.describe()}: text, sampling, stop strings",
            "tokens/s",
            job_rate(results, "text"),
            "token ids, greedy",
            job_rate(results, f"batch_{name_of(text)}"),
        ),
        *(
            Row(
                f"8B, {text.describe()}: text, {work}",
                "tokens/s",
                job_rate(results, f"text_{name}"),
                "text",
                job_rate(results, "text"),
            )
            for name, work in (("constrained", "JSON Schema"), ("penalty", "repetition penalty"))
        ),
        Row(
            f"8B, {text.describe()}: `serve`, streamed",
            "tokens/s",
            figure(results, "serve", "output_tokens_per_second"),
            "the job",
            job_rate(results, f"batch_{name_of(text)}") if "serve" in results else None,
        ),
        Row(
            f"8B, {prefix.describe()}, {prefix.shared_prefix_len:,} tokens shared",
            "tokens/s",
            job_rate(results, "prefix_on"),
            "no prefix cache",
            job_rate(results, "prefix_off"),
        ),
        Row(
            "8B, one sequence, making and verifying four drafts",
            "steps/s",
            figure(results, "verify", "decode_steps_per_second"),
            "without",
            figure(results, "one_8b", "decode_steps_per_second") if "verify" in results else None,
        ),
        Row(
            f"70B, one sequence, one rank of {ranks} without collectives",
            "GB/s",
            figure(results, f"share_{ranks}", "decode_gigabytes_per_second"),
            "read bandwidth",
            bandwidth,
        ),
        Row(
            "8B, KV cache",
            "GiB",
            figure(results, "one_8b", "cache_bytes", 2**-30),
            "left by the weights",
            left,
            1,
        ),
        Row(
            "8B from HDF5, `mpirun` to first token",
            "s",
            figure(results, "start", "first_token_seconds"),
            decimals=1,
        ),
        Row("The same: a rank's peak host memory", "MiB", figure(results, "start", "peak_host_mib_per_rank")),
    ]


def read_limit(results: Results, name: str) -> Figure | None:
    """The tokens a second of one sequence, if its steps only read their bytes."""
    if not {name, "torch_read"} <= results.keys():
        return None
    seconds = results["torch_read"]["seconds"]
    return figure(results, "torch_read", "read_bytes", 1 / seconds / results[name]["decode_step_bytes"])


def float8_and_mixture_rows(suite: Suite, results: Results) -> list[Row]:
    def one_sequence(name: str, model: str) -> Row:
        ours = figure(results, name, "output_tokens_per_second")
        return Row(
            f"{model}, one sequence", "tokens/s", ours, "read bandwidth's limit", read_limit(results, name)
        )

    def batch(job: Job) -> Row:
        ours = job_rate(results, f"fp8_batch_{name_of(job)}")
        published = Figure(job.published_rate, frozenset()) if ours and job.published_rate else None
        return Row(
            f"8B with its cache in FP8, {job.describe()}",
            "tokens/s",
            ours,
            "TensorRT-LLM, published",
            published,
        )

    return [
        one_sequence("fp8_one_8b", "8B in FP8"),
        *map(batch, suite.batches),
        one_sequence("one_mixture", "Qwen3-30B-A3B"),
    ]


def reproducible_rows(suite: Suite, results: Results) -> list[Row]:
    works = [(f"one_{model}", f"{model.upper()}, one sequence", "") for model in ("8b", "1b")]
    works += [(f"batch_{name_of(job)}", f"8B, {job.describe()}", "job_") for job in suite.batches]
    return [
        Row(
            f"{work}: `--reproducible`",
            "tokens/s",
            figure(results, f"reproducible_{name}", f"{kind}output_tokens_per_second"),
            "without",
            figure(results, name, f"{kind}output_tokens_per_second"),
        )
        for name, work, kind in works
        if f"reproducible_{name}" in results
    ]


def markdown(header: list[str], lines: list[list[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |\n" for cells in [header, *lines]]
    return rows[0] + "|---" * len(header) + "|\n" + "".join(rows[1:])


def speed_table(suite: Suite, results: Results) -> str:
    lines = []
    kinds = baseline_rows, float8_and_mixture_rows, other_rows, reproducible_rows
    for row in (row for rows_of in kinds for row in rows_of(suite, results)):
        if row.ours is None and row.reference is None:
            continue
        ours = f"{row.ours.value:,.{row.decimals}f} {row.unit}" if row.ours else ""
        reference = f"{row.reference.value:,.{row.decimals}f} ({row.reference_name})" if row.reference else ""
        ratio = ""
        if row.ours and row.reference:
            across_cards = len(row.ours.devices | row.reference.devices) > 1
            ratio = f"{row.ours.value / row.reference.value:.2f}" + (", across cards" if across_cards else "")
        lines.append([row.work, ours, reference, ratio])
    devices = ", ".join(sorted({result["device"] for result in results.values()}))
    return markdown(["Work", "infer_dist", "Beside", "Ratio"], lines) + f"\nMeasured on {devices}.\n"


def projection(suite: Suite, results: Results, collective_microseconds: float) -> str:
    """Empty if no share was measured."""
    # Two sums in each layer, one for the embedding, and one exchange for sampling.
    collectives = 2 * suite.configs["70b"]["num_hidden_layers"] + 2
    lines = []
    for ranks in suite.layouts:
        if share := results.get(f"share_{ranks}"):
            seconds = 1 / share["decode_tokens_per_second"]
            projected = 1 / (seconds + collectives * collective_microseconds / 1e6)
            weights = share["weight_bytes"] / 2**30
            lines.append(
                [str(ranks), f"{weights:.1f} GiB", f"{seconds * 1e3:.2f} ms", f"{projected:.0f} tokens/s"]
            )
    if not lines:
        return ""
    return (
        f"A projection for one sequence of 70B, not a measurement: one rank's measured step, plus\n"
        f"{collectives} collectives that are assumed to take {collective_microseconds:g} µs each "
        "and to overlap nothing.\n\n"
    ) + markdown(["GPUs", "Weights on each", "Measured step, without collectives", "Projected speed"], lines)
