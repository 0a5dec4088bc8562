"""transformers as the reference: its log-probabilities and its greedy tokens."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers


@dataclass
class Continuation:
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    # The least lead, in nats, of a chosen token over the runner-up.
    margin: float = math.inf


class ReferenceModel:
    def __init__(
        self,
        folder: Path,
        dtype: str = "float32",
        device: str = "cpu",
        attention: str = "eager",
        **config: object,
    ) -> None:
        """`config` overrides entries of the folder's config.json."""
        transformers.logging.disable_progress_bar()
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=getattr(torch, dtype), attn_implementation=attention, **config
        ).to(device)
        self._device = device
        self.vocabulary: int = self._model.config.vocab_size
        self.context: int = self._model.config.max_position_embeddings

    def score(self, tokens: list[int]) -> list[float]:
        """The log-probability of each of tokens[1:], given those before it."""
        ids = torch.tensor(tokens, device=self._device)
        with torch.no_grad():
            logits = self._model(input_ids=ids[None], use_cache=False).logits[0, :-1]
        return list(logits.float().log_softmax(-1).gather(1, ids[1:, None])[:, 0].tolist())

    def greedy(self, prompt: list[int], count: int) -> Continuation:
        """Exactly `count` tokens: the end of a sequence does not stop it."""
        result = Continuation()
        new_tokens, cache = prompt, None
        for _ in range(count):
            with torch.no_grad():
                ids = torch.tensor([new_tokens], device=self._device)
                output = self._model(input_ids=ids, past_key_values=cache, use_cache=True)
            logprobs, tokens = output.logits[0, -1].float().log_softmax(-1).topk(2)
            result.tokens.append(int(tokens[0]))
            result.logprobs.append(float(logprobs[0]))
            result.margin = min(result.margin, float(logprobs[0] - logprobs[1]))
            new_tokens, cache = result.tokens[-1:], output.past_key_values
        return result
