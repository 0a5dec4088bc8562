"""Models of transformers as ONNX files, by either of PyTorch's exporters.

It needs torch, transformers and onnxscript.
"""

from pathlib import Path
from typing import Any

import torch
import transformers

PUBLISHED = {
    "resnet": "microsoft/resnet-50",
    "vit": "google/vit-base-patch16-224",
    "bert": "google-bert/bert-base-uncased",
    "gpt2": "openai-community/gpt2",
}
CLASSES = {
    "resnet": "ResNetForImageClassification",
    "vit": "ViTForImageClassification",
    "bert": "BertModel",
    "gpt2": "GPT2LMHeadModel",
    "llama": "LlamaForCausalLM",
}


def published_model(name: str) -> Any:
    return getattr(transformers, CLASSES[name]).from_pretrained(PUBLISHED[name]).eval()


def random_model(name: str, **settings: Any) -> Any:
    """Without settings, it has the published model's shape."""
    kind = getattr(transformers, CLASSES[name])
    return kind(kind.config_class(**settings)).eval()


def sample_inputs(model: Any, batch: int, size: int) -> dict[str, Any]:
    """Images with sides of `size`, or texts of `size` tokens of which later ones end in more padding."""
    generator = torch.Generator().manual_seed(batch)
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(batch, 3, size, size, generator=generator).to(model.dtype)}
    lengths = size - torch.arange(batch) % (size // 2)
    return {
        "input_ids": torch.randint(model.config.vocab_size, (batch, size), generator=generator),
        "attention_mask": (torch.arange(size) < lengths[:, None]).long(),
    }


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Takes a model's inputs in the order of `sample_inputs`, and gives its logits or last hidden states."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        model.config.use_cache = False

    def forward(self, first: Any, attention_mask: Any = None) -> Any:
        return (
            self.model(first) if attention_mask is None else self.model(first, attention_mask=attention_mask)
        )[0]


def export(model: Any, size: int, path: Path, *, dynamo: bool, opset: int) -> None:
    """The batch, and a text's length, stay symbolic."""
    inputs = sample_inputs(model, 2, size)
    axes = {
        name: {0: "batch", 1: "tokens"} if value.ndim == 2 else {0: "batch"} for name, value in inputs.items()
    }
    shapes = {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
    with torch.no_grad():
        torch.onnx.export(
            FirstOutput(model).eval(),
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=["output"],
            opset_version=opset,
            dynamo=dynamo,
            verbose=False,
            **shapes,
        )
