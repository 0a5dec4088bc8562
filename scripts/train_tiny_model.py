#!/usr/bin/env python3
"""Trains the tokenizer and the weights of examples/tiny-llama.

The text has a blank line between chapters, as extract_austen.py writes it.
"""

import argparse
import copy
import math
import time
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

END_OF_TEXT = "<|endoftext|>"
END_OF_TEXT_ID = 0
VOCABULARY = 2048
CONTEXT = 512

WEIGHT_DECAY = 0.2
LEARNING_RATE = 4e-3
WARM_UP = 0.04  # as a part of the whole schedule
HOLD_OUT_EVERY = 30  # chapters
EVALUATE_EVERY = 200  # steps

SAMPLE_PROMPTS = ["It is a truth", "Elizabeth was", '"My dear Mr. Knightley," said', "The next morning"]


def train_tokenizer(chapters: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[END_OF_TEXT],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(chapters, trainer)
    return tokenizer


def token_stream(tokenizer: Tokenizer, chapters: list[str], device: str) -> torch.Tensor:
    ids = [token for chapter in tokenizer.encode_batch(chapters) for token in (*chapter.ids, END_OF_TEXT_ID)]
    if len(ids) <= CONTEXT:
        raise SystemExit(f"the text is too short: it needs {HOLD_OUT_EVERY} or more chapters of some length")
    return torch.tensor(ids, device=device)


def build_model(dropout: float) -> LlamaForCausalLM:
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=128,
            intermediate_size=384,
            num_hidden_layers=4,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=64,
            max_position_embeddings=CONTEXT,
            rms_norm_eps=1e-5,
            tie_word_embeddings=True,
            bos_token_id=END_OF_TEXT_ID,
            eos_token_id=END_OF_TEXT_ID,
        )
    )

    # transformers' Llama has no residual dropout, so forward hooks add it.
    def drop(module: torch.nn.Module, _inputs: object, output: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.dropout(output, dropout, module.training)

    for name, module in model.named_modules():
        if name.endswith(("embed_tokens", "o_proj", "down_proj")):
            module.register_forward_hook(drop)
    return model


def loss_of(model: LlamaForCausalLM, windows: torch.Tensor) -> torch.Tensor:
    """The mean cross-entropy in nats a token; `windows` is [batch, CONTEXT]."""
    with torch.autocast(windows.device.type, torch.bfloat16, enabled=windows.is_cuda):
        return model(input_ids=windows, labels=windows, use_cache=False).loss


def evaluate(model: LlamaForCausalLM, tokens: torch.Tensor) -> float:
    model.eval()
    with torch.no_grad():
        return float(loss_of(model, tokens.unfold(0, CONTEXT, CONTEXT)))


def train(
    model: LlamaForCausalLM, training: torch.Tensor, held_out: torch.Tensor, arguments: argparse.Namespace
) -> None:
    """Leaves the model with the weights that had the lowest held-out loss."""
    groups = [
        {"params": [weight for weight in model.parameters() if weight.ndim > 1]},
        {"params": [weight for weight in model.parameters() if weight.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
    windows = training.unfold(0, CONTEXT, 1)
    best_loss, best_weights = math.inf, model.state_dict()
    start = time.monotonic()
    step, progress = 0, 0.0
    model.train()
    while progress < 1:
        step += 1
        progress = min(1.0, max(step / arguments.steps, (time.monotonic() - start) / arguments.seconds))
        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * min(progress / WARM_UP, 1.02 - progress)
        batch = windows[torch.randint(len(windows), (arguments.batch_size,), device=windows.device)]
        loss_of(model, batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if step == 1:
            # The schedule follows the clock, and the first step spends seconds loading kernels.
            start = time.monotonic()
        if step % EVALUATE_EVERY == 0 or progress == 1:
            seen, unseen = evaluate(model, training[: len(held_out)]), evaluate(model, held_out)
            print(f"step {step}: training loss {seen:.3f}, held-out loss {unseen:.3f}", flush=True)
            if unseen < best_loss:
                best_loss, best_weights = unseen, copy.deepcopy(model.state_dict())
            model.train()
    model.load_state_dict(best_weights)


def print_samples(model: LlamaForCausalLM, tokenizer: Tokenizer) -> None:
    for prompt in SAMPLE_PROMPTS:
        ids = torch.tensor([tokenizer.encode(prompt).ids])
        for settings in ({"do_sample": False}, {"do_sample": True, "temperature": 0.7, "top_p": 0.9}):
            output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=40, **settings)
            print(
                "sampled:" if settings["do_sample"] else "greedy: ",
                repr(tokenizer.decode(output[0].tolist())),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True, help="the Hugging Face folder to write")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seconds", type=float, default=24, help="shorten the schedule to end in this time")
    parser.add_argument("--batch-size", type=int, default=48)
    parser.add_argument("--dropout", type=float, default=0.1, help="for runs that see the text many times")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    # cuDNN's attention builds a plan for each shape, which takes longer than it saves here.
    torch.backends.cuda.enable_cudnn_sdp(False)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    chapters = arguments.text.read_text(encoding="utf-8").strip().split("\n\n")
    held_out_chapters = chapters[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY]
    del chapters[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY]
    tokenizer = train_tokenizer(chapters)
    training = token_stream(tokenizer, chapters, device)
    held_out = token_stream(tokenizer, held_out_chapters, device)
    model = build_model(arguments.dropout).to(device)
    print(f"{model.num_parameters():,} weights, {len(training):,} tokens, {len(held_out):,} more held out")

    train(model, training, held_out, arguments)

    print(f"final held-out loss: {evaluate(model, held_out):.3f} nats a token")
    model.to("cpu", torch.bfloat16).save_pretrained(arguments.output)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=END_OF_TEXT, eos_token=END_OF_TEXT, model_max_length=CONTEXT
    ).save_pretrained(arguments.output)
    print(f"{arguments.output}: {sum(file.stat().st_size for file in arguments.output.iterdir()):,} bytes")
    print_samples(LlamaForCausalLM.from_pretrained(arguments.output, dtype=torch.float32), tokenizer)


if __name__ == "__main__":
    main()
