"""Turns the arguments of `LLM`'s methods into request lines."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral
from typing import Any, TypedDict, TypeVar


class TextPrompt(TypedDict):
    prompt: str


class TokensPrompt(TypedDict):
    prompt_token_ids: Sequence[int]


Prompt = str | Sequence[int] | TextPrompt | TokensPrompt
Conversation = Sequence[Mapping[str, Any]]

_T = TypeVar("_T")


def plain(value: Any) -> Any:
    """Converts what has a `tolist`: the arrays and scalars of NumPy and PyTorch, and pandas' columns."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_message(value: object) -> bool:
    return isinstance(value, Mapping) and "role" in value


def list_prompts(prompts: Any) -> list[Any]:
    """Takes one prompt or conversation, or any ordered collection of them."""
    prompts = plain(prompts)
    if isinstance(prompts, str | Mapping):
        return [prompts]
    # A set has no order, and a data frame would yield the names of its columns.
    if isinstance(prompts, bytes | Set) or hasattr(prompts, "columns") or not isinstance(prompts, Iterable):
        raise TypeError(f"expected a prompt or a sequence of prompts, not {type(prompts).__name__}")
    items = [plain(item) for item in prompts]
    return [items] if items and (isinstance(items[0], Integral) or is_message(items[0])) else items


def for_each_prompt(values: Sequence[_T], count: int, name: str) -> Sequence[_T]:
    if len(values) != count:
        raise ValueError(f"there are {count} prompts, but {len(values)} {name}")
    return values


def prompt_fields(index: int, prompt: Any) -> dict[str, Any]:
    if isinstance(prompt, Mapping):
        given = {name for name, value in prompt.items() if value is not None}
        if not given or given - {"prompt", "prompt_token_ids"}:
            raise ValueError(
                f"prompt {index}: a dict must have only prompt or prompt_token_ids, not {list(prompt)}"
            )
        prompt = plain(prompt["prompt_token_ids" if "prompt_token_ids" in given else "prompt"])
    if isinstance(prompt, list | tuple) and prompt and not isinstance(plain(prompt[0]), Integral):
        hint = "; give conversations to chat" if is_message(prompt[0]) else ""
        raise ValueError(f"prompt {index}: a list must hold token ids, not {type(prompt[0]).__name__}{hint}")
    return {"prompt": prompt}


def text_of(prompt: Any) -> str | None:
    text = prompt.get("prompt") if isinstance(prompt, Mapping) else prompt
    return text if isinstance(text, str) else None


def _encodable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value)  # the ranks must agree on the order
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be part of a request")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_encodable)


def request_line(index: int, body: Mapping[str, Any]) -> bytes:
    try:
        return _encoder.encode(body).encode()
    except ValueError as error:  # NaN, as pandas gives for an empty cell, or a lone surrogate
        raise ValueError(f"prompt {index}: {error}") from None
    except TypeError as error:
        raise TypeError(f"prompt {index}: {error}") from None
