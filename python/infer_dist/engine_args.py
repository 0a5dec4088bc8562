"""The engine's settings: from a script's command line to keyword arguments, and from those to flags."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

_Parser = TypeVar("_Parser", bound=argparse._ActionsContainer)
# The switches that vLLM lacks. Its own are turned off as --no-NAME, and these as --NAME=false.
_WITHOUT_NEGATION = {"reproducible", "share_gpu", "nccl_symmetric_memory"}


def _setting(kind: type, *short_flags: str) -> Any:
    return field(default=None, metadata={"kind": kind, "short_flags": short_flags})


@dataclass(kw_only=True)
class EngineArgs:
    """The usual keyword arguments of `LLM`, for a script that takes them as flags. None is the default."""

    model: str | None = _setting(str)
    tokenizer: str | None = _setting(str)
    revision: str | None = _setting(str)
    load_format: str | None = _setting(str)
    dtype: str | None = _setting(str)
    quantization: str | None = _setting(str)
    kv_cache_dtype: str | None = _setting(str)
    device: str | None = _setting(str)
    tensor_parallel_size: int | None = _setting(int, "-tp")
    pipeline_parallel_size: int | None = _setting(int, "-pp")
    data_parallel_size: int | None = _setting(int, "-dp")
    max_model_len: int | str | None = _setting(str)
    max_num_seqs: int | None = _setting(int)
    max_num_batched_tokens: int | None = _setting(int)
    gpu_memory_utilization: float | None = _setting(float)
    speculative_config: Mapping[str, Any] | str | None = _setting(str)
    seed: int | None = _setting(int)
    enable_prefix_caching: bool | None = _setting(bool)
    enforce_eager: bool | None = _setting(bool)
    reproducible: bool | None = _setting(bool)
    trust_remote_code: bool | None = _setting(bool)

    @staticmethod
    def add_cli_args(parser: _Parser) -> _Parser:
        """Adds a flag for each field to a parser or an argument group."""
        for setting in fields(EngineArgs):
            kind = setting.metadata["kind"]
            how: dict[str, Any] = (
                {"action": argparse.BooleanOptionalAction} if kind is bool else {"type": kind}
            )
            parser.add_argument(_flag(setting.name), *setting.metadata["short_flags"], **how)
        return parser

    @classmethod
    def from_cli_args(cls, arguments: argparse.Namespace) -> EngineArgs:
        return cls(**{setting.name: getattr(arguments, setting.name, None) for setting in fields(cls)})


class FlexibleArgumentParser(argparse.ArgumentParser):
    """Takes --max_tokens for --max-tokens, as vLLM's does."""

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        words = sys.argv[1:] if args is None else args
        return super().parse_known_args(
            [re.sub(r"^--[\w-]+", self._respell, word) for word in words], namespace
        )

    def _respell(self, flag: re.Match[str]) -> str:
        return flag[0] if flag[0] in self._option_string_actions else flag[0].replace("_", "-")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def flags_of(settings: Mapping[str, Any]) -> list[str]:
    """The program's flags for `LLM`'s keyword arguments. The native module parses and checks them."""
    flags = []
    for name, value in sorted(settings.items()):
        if value is None or name == "enable_sleep_mode":  # any LLM can sleep
            continue
        if isinstance(value, bool) and name not in _WITHOUT_NEGATION:
            flags.append(_flag(name if value else f"no_{name}"))
            continue
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif isinstance(value, bool | dict):
            value = json.dumps(value)
        elif name == "dtype":
            value = str(value).removeprefix("torch.")
        flags.append(f"{_flag(name)}={value}")
    return flags
