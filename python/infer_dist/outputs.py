"""What `LLM`'s methods return. Those of `generate` and `chat` have vLLM's names and meanings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .sampling_params import SamplingParams


@dataclass(slots=True)
class Logprob:
    logprob: float
    rank: int | None = None
    """1 for the likeliest token. None for a sampled token that is not among the alternatives."""
    decoded_token: str | None = None


@dataclass
class CompletionOutput:
    """One of a request's `n` samples."""

    index: int
    text: str
    token_ids: list[int]
    cumulative_logprob: float | None
    logprobs: list[dict[int, Logprob]] | None
    """For each token: that token, and then the likeliest others, by id."""
    finish_reason: str
    stop_reason: int | str | None = None
    """The member of `stop` or `stop_token_ids` that ended it, if any."""

    def finished(self) -> bool:
        return True


@dataclass
class RequestOutput:
    request_id: str
    prompt: str | None
    prompt_token_ids: list[int]
    prompt_logprobs: list[dict[int, Logprob] | None] | None
    outputs: list[CompletionOutput]
    finished: bool = True
    num_cached_tokens: int = 0


@dataclass(slots=True)
class ChoiceScore:
    text: str
    logprob: float
    """Summed over the choice's tokens."""
    tokens: int
    probability: float
    """Among the given choices."""


@dataclass
class ChoicesOutput:
    text: str
    """The likeliest choice."""
    scores: list[ChoiceScore]
    """In the order in which the choices were given."""


@dataclass
class PromptScore:
    logprob: float
    """Summed over the scored tokens."""
    scored_tokens: int

    @property
    def perplexity(self) -> float:
        return math.exp(-self.logprob / self.scored_tokens) if self.scored_tokens else math.nan


class GenerationError(RuntimeError):
    """Some requests of a call failed while they ran. The others' results are in `outputs`."""

    def __init__(self, errors: dict[int, str], outputs: Sequence[Any]) -> None:
        super().__init__(errors, outputs)
        self.errors = errors
        """The messages, by the prompt's index."""
        self.outputs = outputs
        """What the call would have returned, with None for each failed request."""

    def __str__(self) -> str:
        index, message = next(iter(self.errors.items()))
        return (
            f"{len(self.errors)} of {len(self.outputs)} requests failed, first prompt {index}: {message}. "
            "The other results are in this exception's `outputs`"
        )


# The functions below read what runtime/output_json.cpp writes.


def _by_token(entries: list[list[Any]]) -> dict[int, Logprob]:
    return {token: Logprob(logprob, rank, text) for token, logprob, rank, text in entries}


def _completion_output(index: int, choice: dict[str, Any], params: SamplingParams) -> CompletionOutput:
    scores = choice.get("logprobs")
    stop_reason = choice.get("stop")
    stopped_at_token = stop_reason is None and choice["finish_reason"] == "stop"
    if (
        stopped_at_token
        and params.stop_token_ids is not None
        and choice["token_ids"][-1] in params.stop_token_ids
    ):
        stop_reason = choice["token_ids"][-1]
    return CompletionOutput(
        index,
        choice["text"] if params.detokenize else "",
        choice["token_ids"],
        None if scores is None else math.fsum(entries[0][1] for entries in scores),
        None if scores is None else [_by_token(entries) for entries in scores],
        choice["finish_reason"],
        stop_reason,
    )


def request_output(result: dict[str, Any], prompt: str | None, params: SamplingParams) -> RequestOutput:
    scores = result.get("prompt_logprobs")
    return RequestOutput(
        result["id"],
        result.get("prompt", prompt),
        result["prompt_token_ids"],
        None if scores is None else [entries and _by_token(entries) for entries in scores],
        [_completion_output(index, choice, params) for index, choice in enumerate(result["choices"])],
        num_cached_tokens=result["cached_tokens"],
    )
