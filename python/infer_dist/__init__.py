"""infer_dist's engine, for a script that runs alone or as the ranks of an MPI job. See docs/python.md."""

import importlib.util

if importlib.util.find_spec("infer_dist._runtime") is None:
    raise ImportError(
        "only infer_dist_attention is installed, because the engine was not built. It needs MPI, HDF5 and "
        "the other libraries in docs/building.md. To see what is missing, run this in the checkout: "
        "pip install -C cmake.define.INFER_DIST_RUNTIME=ON ."
    )

from . import _nccl, _ranks, _runtime  # noqa: F401
from ._graph import GpuArray, Graph
from ._requests import TextPrompt, TokensPrompt
from .engine_args import EngineArgs, FlexibleArgumentParser
from .llm import LLM
from .outputs import (
    ChoiceScore,
    ChoicesOutput,
    CompletionOutput,
    GenerationError,
    Logprob,
    PromptScore,
    RequestOutput,
)
from .sampling_params import SamplingParams, StructuredOutputsParams

__all__ = [
    "LLM",
    "ChoiceScore",
    "ChoicesOutput",
    "CompletionOutput",
    "EngineArgs",
    "FlexibleArgumentParser",
    "GenerationError",
    "GpuArray",
    "Graph",
    "Logprob",
    "PromptScore",
    "RequestOutput",
    "SamplingParams",
    "StructuredOutputsParams",
    "TextPrompt",
    "TokensPrompt",
]
__version__ = _runtime.version

_ranks.leave_at_exit()
