"""A language model that runs on the ranks of this script."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from . import _ranks, _requests, _runtime
from ._requests import Conversation, Prompt
from .engine_args import flags_of
from .outputs import ChoiceScore, ChoicesOutput, GenerationError, PromptScore, RequestOutput, request_output
from .sampling_params import SamplingParams, request_fields

_Output = TypeVar("_Output")
_Params = SamplingParams | Sequence[SamplingParams] | None


class LLM:
    """A loaded model. Under mpirun or srun, every rank makes the same calls and gets the same results.

    The keyword arguments are the program's flags, such as `tensor_parallel_size=2` or `dtype="float16"`.
    The ranks are those of mpi4py's `comm`, or else all that the launcher started.

    A wrong argument, model or prompt is a ValueError, and leaves the object as it was.
    """

    def __init__(
        self, model: str | os.PathLike[str], *, comm: _ranks.Communicator | None = None, **settings: Any
    ) -> None:
        self._native = _runtime.LLM(flags_of({"model": model, **settings}), _ranks.handle_of(comm))
        self._description = json.loads(self._native.describe())
        self._tokenizer_source = os.fspath(settings.get("tokenizer") or model), settings.get("revision")
        self._tokenizer: Any = None

    @property
    def rank(self) -> int:
        """This process's rank among those of the model. Let rank 0 alone print or save results."""
        return self._native.rank()

    def generate(
        self, prompts: Prompt | Iterable[Prompt], sampling_params: _Params = None, *, use_tqdm: bool = True
    ) -> list[RequestOutput]:
        """Continues each prompt, and returns the results in order. `use_tqdm` shows progress."""
        listed = _requests.list_prompts(prompts)
        bodies = [_requests.prompt_fields(index, prompt) for index, prompt in enumerate(listed)]
        texts = [_requests.text_of(prompt) for prompt in listed]
        return self._sample("generate", bodies, texts, sampling_params, use_tqdm)

    def chat(
        self,
        messages: Conversation | Iterable[Conversation],
        sampling_params: _Params = None,
        use_tqdm: bool = True,
        *,
        chat_template: str | None = None,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        tools: Sequence[Mapping[str, Any]] | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> list[RequestOutput]:
        """Answers one conversation or several. Reasoning and tool calls stay in the text."""
        shared = {
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": continue_final_message,
            "tools": tools,
            "chat_template_kwargs": chat_template_kwargs,
        }
        bodies = [{"messages": conversation, **shared} for conversation in _requests.list_prompts(messages)]
        return self._sample("chat", bodies, [None] * len(bodies), sampling_params, use_tqdm, chat_template)

    def score_choices(
        self,
        prompts: Prompt | Conversation | Iterable[Prompt | Conversation],
        choices: Sequence[str] | Sequence[Sequence[str]],
        *,
        use_tqdm: bool = True,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> list[ChoicesOutput]:
        """Scores each choice as the continuation of a prompt, or as the reply in a conversation.

        `choices` is one list for all prompts, or a list for each.
        """
        bodies = _scoring_bodies(prompts, chat_template_kwargs)
        lists: Sequence[Any] = _requests.plain(choices)
        if all(isinstance(choice, str) for choice in lists):
            lists = [lists] * len(bodies)
        for body, own in zip(
            bodies, _requests.for_each_prompt(lists, len(bodies), "lists of choices"), strict=True
        ):
            body["score_choices"] = own

        def read(_: int, result: dict[str, Any]) -> ChoicesOutput:
            (choice,) = result["choices"]
            answer = choice["message"]["content"] if "message" in choice else choice["text"]
            return ChoicesOutput(answer, [ChoiceScore(**score) for score in choice["scores"]])

        return self._complete("score_choices", bodies, read, use_tqdm)

    def score_prompt(
        self, prompts: Prompt | Iterable[Prompt], *, stride: int | None = None, use_tqdm: bool = True
    ) -> list[PromptScore]:
        """The log-probability of each text. One beyond the context is scored in sliding windows."""
        bodies = _scoring_bodies(prompts, None)
        for body in bodies:
            body["score_prompt"] = True if stride is None else {"stride": stride}

        def read(_: int, result: dict[str, Any]) -> PromptScore:
            (choice,) = result["choices"]
            return PromptScore(choice["logprob"], choice["scored_tokens"])

        return self._complete("score_prompt", bodies, read, use_tqdm)

    def get_default_sampling_params(self) -> SamplingParams:
        """What a call without sampling parameters uses: the model's generation_config.json."""
        return SamplingParams(**self._description["defaults"])

    def get_tokenizer(self) -> Any:
        """The model's tokenizer from transformers, which must be installed. The engine has its own."""
        if self._tokenizer is None:
            from transformers import AutoTokenizer

            name, revision = self._tokenizer_source
            self._tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        return self._tokenizer

    def load_weights(self, model: str | os.PathLike[str]) -> None:
        """Replaces the weights with another checkpoint's of the same architecture, waking up if need be.

        A checkpoint that does not match leaves the old weights in place. If reading fails part-way, the model
        refuses to run until a later call succeeds.
        """
        self._native.load_weights(os.fspath(model))

    def reset_prefix_cache(self) -> bool:
        self._native.reset_prefix_cache()
        return True

    def sleep(self, level: int = 1) -> None:
        """Frees the GPU's memory. Level 1 keeps the weights in host memory, and level 2 discards them."""
        if level not in (1, 2):
            raise ValueError(f"level must be 1 or 2, not {level!r}")
        self._native.sleep(level == 1)

    def wake_up(self) -> None:
        """Takes the memory again. If too little is free, that is a ValueError, and the model stays asleep."""
        self._native.wake_up()

    def close(self) -> None:
        """Frees the model for good, as dropping the last reference does."""
        self._native.close()

    def __enter__(self) -> LLM:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sample(
        self,
        method: str,
        bodies: list[dict[str, Any]],
        texts: Sequence[str | None],
        sampling_params: _Params,
        progress: bool,
        chat_template: str | None = None,
    ) -> list[RequestOutput]:
        given = self.get_default_sampling_params() if sampling_params is None else sampling_params
        each = given if isinstance(given, Sequence) else [given] * len(bodies)
        _requests.for_each_prompt(each, len(bodies), "sampling parameters")
        distinct = {id(params): params for params in each}
        fields = {key: request_fields(params, chat=method == "chat") for key, params in distinct.items()}

        def read(index: int, result: dict[str, Any]) -> RequestOutput:
            output = request_output(result, texts[index], each[index])
            self._require_whole(output, each[index])
            return output

        requests = (body | fields[id(params)] for body, params in zip(bodies, each, strict=True))
        return self._complete(method, requests, read, progress, chat_template)

    def _require_whole(self, output: RequestOutput, params: SamplingParams) -> None:
        """An answer that only a small KV cache has cut short would seem to have reached its own limit."""
        context = self._description["context"]
        room = context - len(output.prompt_token_ids)
        if not self._description["context_is_cut"] or (
            params.max_tokens is not None and params.max_tokens <= room
        ):
            return
        if any(sample.finish_reason == "length" for sample in output.outputs):
            raise _RequestFailed(
                f"the answer outgrew the {context} tokens that the KV cache holds; give it more memory, "
                "or accept shorter answers with max_model_len"
            )

    def _complete(
        self,
        method: str,
        bodies: Iterable[Mapping[str, Any]],
        read: Callable[[int, dict[str, Any]], _Output],
        progress: bool,
        chat_template: str | None = None,
    ) -> list[_Output]:
        lines = [_requests.request_line(index, body) for index, body in enumerate(bodies)]
        first_id, lists = self._native.complete(method, lines, chat_template or "", bool(progress))
        outputs: list[Any] = []
        errors = {}
        for index, result in enumerate(result for text in lists for result in json.loads(text)):
            try:
                if "error" in result:
                    raise _RequestFailed(result["error"])
                outputs.append(read(index, result | {"id": str(first_id + index)}))
            except _RequestFailed as failure:
                errors[index] = str(failure)
                outputs.append(None)
        if errors:
            raise GenerationError(errors, outputs)
        return outputs


class _RequestFailed(Exception):
    pass


def _scoring_bodies(prompts: Any, chat_template_kwargs: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    return [
        {"messages": prompt, "chat_template_kwargs": chat_template_kwargs}
        if isinstance(prompt, list | tuple) and prompt and _requests.is_message(prompt[0])
        else _requests.prompt_fields(index, prompt)
        for index, prompt in enumerate(_requests.list_prompts(prompts))
    ]
