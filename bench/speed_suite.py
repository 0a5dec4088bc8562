"""What speed_table.py measures, by the names that its results have."""

import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
from model_shapes import CONFIGS, llama3_config
from model_shapes import Json as Json

# Random weights would never end a string or a list, so strings are short, and the records too many to fit.
RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "kind": {"enum": ["person", "place", "organisation"]},
        "year": {"type": "integer", "minimum": 1000, "maximum": 2100},
        "certain": {"type": "boolean"},
    },
    "required": ["name", "kind", "year", "certain"],
}
CONSTRAINED = {
    "structured_outputs": {"json": {"type": "array", "items": RECORD, "minItems": 50}},
    "stop": None,
    "ignore_eos": False,
}


@dataclass(frozen=True)
class Job:
    requests: int
    input_len: int
    output_len: int
    shared_prefix_len: int = 0
    # How many sequences the baseline decodes at once: about as many of the mean length as 80 GB hold.
    baseline_sequences: int = 1
    # Output tokens a second that NVIDIA gives for TensorRT-LLM on one H100, in FP8.
    published_rate: int | None = None

    def flags(self) -> list[object]:
        lengths = ["--input-len", self.input_len, "--output-len", self.output_len]
        return [*lengths, "--shared-prefix-len", self.shared_prefix_len, "--num-prompts", self.requests]

    def describe(self) -> str:
        return f"{self.requests:,} × {self.input_len:,} in / {self.output_len:,} out"


@dataclass(frozen=True)
class Suite:
    configs: dict[str, Json]  # of "1b", "8b", "70b", "mixture" and "draft"
    one_sequence: Job
    batches: tuple[Job, ...]  # the text job has the sizes of the first
    shared_prefix: Job
    prefill_tokens: int  # in one step of the baseline
    tokenizer_size: int
    read_bytes: int
    layouts: tuple[int, ...] = (2, 4, 8)  # of 70b: tensor-parallel ranks

    def baseline_tasks(self) -> dict[str, Json]:
        """For torch_worker.py. Those that need the most memory come last."""

        def step(model: str, sequences: int, new_tokens: int, context: int) -> Json:
            sizes = {"sequences": sequences, "new_tokens": new_tokens, "context": context}
            return {"config": self.configs[model], **sizes}

        tasks: dict[str, Json] = {"torch_read": {"read_bytes": self.read_bytes}}
        for model in ("1b", "8b"):
            tasks[f"torch_one_{model}"] = step(model, 1, 1, self.one_sequence.input_len)
        for job in self.batches:
            sequences = self.prefill_tokens // job.input_len
            tasks[f"torch_prefill_{name_of(job)}"] = step("8b", sequences, job.input_len, job.input_len)
        for job in self.batches:
            mean_context = job.input_len + job.output_len // 2
            tasks[f"torch_decode_{name_of(job)}"] = step("8b", job.baseline_sequences, 1, mean_context)
        return tasks


def name_of(job: Job) -> str:
    return f"{job.input_len}_{job.output_len}"


H100_SUITE = Suite(
    configs={
        "1b": CONFIGS["llama-3.2-1b"],
        "8b": CONFIGS["llama-3.1-8b"],
        "70b": CONFIGS["llama-3.1-70b"],
        "mixture": CONFIGS["qwen3-30b-a3b"],
        # As small as it can be, since its time counts towards that of verifying.
        "draft": llama3_config(hidden=128, mlp=128, layers=1, heads=8, rotary_factor=8.0, tied=True)
        | {"head_dim": 64},
    },
    one_sequence=Job(1, 1024, 256),
    batches=(
        Job(8000, 128, 128, baseline_sequences=2048, published_rate=28312),
        Job(1500, 1000, 1000, baseline_sequences=256, published_rate=15220),
        Job(1000, 2048, 128, baseline_sequences=192, published_rate=3450),
    ),
    shared_prefix=Job(300, 2048, 16, shared_prefix_len=1843),
    prefill_tokens=8192,
    tokenizer_size=128000,
    read_bytes=4 << 30,
)
