"""How to sample, under vLLM's names and with its defaults."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

# The engine clamps max_tokens to the room in the context. Leaving it out would take the model's own default.
_ALL_THAT_FIT = 2**31 - 1


@dataclass(kw_only=True)
class StructuredOutputsParams:
    """A constraint on the output; see docs/constraints.md. Give one of the first four."""

    json: str | Mapping[str, Any] | None = None
    regex: str | None = None
    choice: Sequence[str] | None = None
    json_object: bool | None = None
    disable_any_whitespace: bool = False

    def __post_init__(self) -> None:
        if (
            sum(kind is not None for kind in (self.json, self.regex, self.choice, self.json_object or None))
            != 1
        ):
            raise ValueError(
                "StructuredOutputsParams takes exactly one of json, regex, choice and json_object"
            )


@dataclass(kw_only=True, slots=True)
class SamplingParams:
    """Each field is the request field of that name in docs/requests.md, and is checked when it is used."""

    n: int = 1
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int | None = None
    max_tokens: int | None = 16
    """None generates until the context is full."""
    min_tokens: int = 0
    stop: str | Sequence[str] | None = None
    stop_token_ids: Sequence[int] | None = None
    ignore_eos: bool = False
    include_stop_str_in_output: bool = False
    skip_special_tokens: bool = True
    detokenize: bool = True
    """False leaves each output's text empty."""
    logprobs: int | None = None
    prompt_logprobs: int | None = None
    logit_bias: Mapping[int, float] | None = None
    allowed_token_ids: Sequence[int] | None = None
    bad_words: Sequence[str] | None = None
    structured_outputs: StructuredOutputsParams | None = None
    truncate_prompt_tokens: int | None = None

    def clone(self) -> SamplingParams:
        return copy.deepcopy(self)


def request_fields(params: SamplingParams, *, chat: bool) -> dict[str, Any]:
    """The members of a request body that ask for `params`."""
    if not isinstance(params, SamplingParams):
        kind = type(params)
        raise TypeError(f"expected infer_dist's SamplingParams, not {kind.__module__}.{kind.__qualname__}")
    body = {field.name: getattr(params, field.name) for field in fields(SamplingParams)}
    del body["detokenize"]
    if params.max_tokens is None:
        body["max_tokens"] = _ALL_THAT_FIT
    if params.logit_bias is not None:
        body["logit_bias"] = {str(token): bias for token, bias in params.logit_bias.items()}
    if isinstance(params.structured_outputs, StructuredOutputsParams):
        body["structured_outputs"] = vars(params.structured_outputs)
    if chat and params.logprobs is not None:
        body |= {"logprobs": True, "top_logprobs": params.logprobs}
    return {name: value for name, value in body.items() if value is not None}
