"""transformers as the reference: its log-probabilities and its greedy tokens."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers


@dataclass
class Scores:
    """Log-probabilities at each position after the first: of the token there, and of the likeliest one."""

    given: list[float]
    best: list[float]


@dataclass
class Continuation:
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    # The least lead, in nats, of a chosen token over the runner-up.
    margin: float = math.inf


def peer_attention(model: Path | str) -> str:
    """sdpa is more exact in 16 bits than eager, so it is the harder peer. It has no soft cap and no ALiBi."""
    config = transformers.AutoConfig.from_pretrained(model)
    return "eager" if config.model_type in ("bloom", "gemma2") else "sdpa"


class ReferenceModel:
    def __init__(
        self,
        model: Path | str,
        dtype: str = "float32",
        device: str = "cpu",
        attention: str = "eager",
        **config: object,
    ) -> None:
        """`model` is a folder or a hub name; `config` overrides entries of its config.json."""
        transformers.logging.disable_progress_bar()
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            model,
            dtype=getattr(torch, dtype),
            attn_implementation=attention,
            experts_implementation="eager",
            use_kernels=False,
            **config,
        ).to(device)
        self._device = device
        text_config = self._model.config.get_text_config()
        self.vocabulary: int = text_config.vocab_size
        rotary = getattr(text_config, "rope_parameters", {})
        # The most tokens for which LongRoPE uses its short factors; 0 without it.
        self.short_context: int = (
            rotary["original_max_position_embeddings"] if rotary.get("rope_type") == "longrope" else 0
        )

    def round_layers_to_fp8(self) -> None:
        """Weights with a scale for each output, and their inputs with one for each token."""

        def rounded(rows: torch.Tensor) -> torch.Tensor:
            scales = rows.float().abs().amax(-1, keepdim=True).clamp(min=1e-15) / 448
            return ((rows / scales).to(torch.float8_e4m3fn).float() * scales).to(rows.dtype)

        for layer in self._model.base_model.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.data = rounded(layer.weight.data)
                layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0]))

    def score(self, tokens: list[int]) -> Scores:
        ids = torch.tensor(tokens, device=self._device)
        with torch.inference_mode():
            logits = self._model(input_ids=ids[None], use_cache=False).logits[0, :-1]
        logprobs = logits.float().log_softmax(-1)
        return Scores(logprobs.gather(1, ids[1:, None])[:, 0].tolist(), logprobs.amax(-1).tolist())

    def greedy_steps(self, prompt: list[int]) -> Iterator[torch.Tensor]:
        """The logits of each greedy step, without end."""
        ids, cache = torch.tensor([prompt], device=self._device), None
        while True:
            with torch.inference_mode():
                output = self._model(input_ids=ids, past_key_values=cache, use_cache=True)
                ids, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
            yield output.logits[0, -1]

    def _uncached_greedy_steps(self, prompt: list[int]) -> Iterator[torch.Tensor]:
        """The same without a KV cache, whose keys go stale when LongRoPE changes to its long factors."""
        ids = torch.tensor([prompt], device=self._device)
        while True:
            with torch.inference_mode():
                logits = self._model(input_ids=ids, use_cache=False).logits[0, -1]
                ids = torch.cat([ids, logits.argmax().view(1, 1)], 1)
            yield logits

    def greedy(self, prompt: list[int], count: int) -> Continuation:
        """Exactly `count` tokens: the end of a sequence does not stop it."""
        result = Continuation()
        steps = self._uncached_greedy_steps(prompt) if self.short_context else self.greedy_steps(prompt)
        for logits in itertools.islice(steps, count):
            first, second = logits.float().log_softmax(-1).topk(2).values.tolist()
            result.tokens.append(int(logits.argmax()))
            result.logprobs.append(first)
            result.margin = min(result.margin, first - second)
        return result
