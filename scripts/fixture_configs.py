"""The small random models of tests/fixtures/models, whose README says what each stands for."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass
class Fixture:
    model_type: str
    config: Json
    dtype: str = "bfloat16"
    file_size: str = "1MB"
    published_names: bool = True  # of the tensors, rather than those that transformers holds them under


TOKENS = {"bos_token_id": 1, "eos_token_id": 2}
COMMON = {"max_position_embeddings": 256, **TOKENS}
# Six query heads on two KV heads, so that the second of three ranks straddles a group.
SMALL = {
    **COMMON,
    "pad_token_id": 0,
    "vocab_size": 131,
    "hidden_size": 48,
    "intermediate_size": 60,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rms_norm_eps": 1e-4,
}
THREE_HEADS = {"num_attention_heads": 3, "num_key_value_heads": 1}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
QWEN3_MOE = {**SMALL, "num_experts": 11, "num_experts_per_tok": 3, "moe_intermediate_size": 12}
GPT_NEOX = {
    **COMMON,
    "vocab_size": 131,
    "hidden_size": 48,
    "intermediate_size": 60,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
}
GEMMA3 = {
    **SMALL,
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "sliding_window": 20,
    "query_pre_attn_scalar": 24,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "rope_theta": 20000.0, "factor": 8.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
    },
}

FIXTURES = {
    # No rank count from 2 to 9 divides the heads, the MLP width and the vocabulary alike.
    "llama": Fixture(
        "llama",
        {
            **COMMON,
            "vocab_size": 211,
            "hidden_size": 72,
            "intermediate_size": 100,
            "num_hidden_layers": 3,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
            "head_dim": 16,
            "rms_norm_eps": 1e-4,
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 5000.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 64,
            },
        },
    ),
    # Its head size is one that the CUDA kernels have.
    "llama_linear": Fixture(
        "llama",
        {
            **COMMON,
            "vocab_size": 320,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 64,
            "rms_norm_eps": 1e-5,
            "rope_parameters": {"rope_type": "linear", "rope_theta": 20000.0, "factor": 4.0},
            "tie_word_embeddings": True,
            "attention_bias": True,
            "mlp_bias": True,
        },
        "float16",
        "130kB",
    ),
    "gpt2": Fixture(
        "gpt2", {**COMMON, "vocab_size": 203, "n_embd": 48, "n_layer": 2, "n_head": 3}, "float32"
    ),
    # The window is passed while the prompt of 16 tokens decodes.
    "mistral": Fixture("mistral", {**SMALL, "sliding_window": 24}),
    "qwen2": Fixture(
        "qwen2",
        {
            **SMALL,
            "tie_word_embeddings": True,
            "use_sliding_window": True,
            "sliding_window": 32,
            "max_window_layers": 1,
            "rope_parameters": YARN,
        },
    ),
    "qwen3": Fixture(
        "qwen3",
        {**SMALL, "rope_parameters": {**YARN, "attention_factor": 0.9, "beta_fast": 4.0, "truncate": False}},
    ),
    # Five experts, so that one of six ranks has none.
    "mixtral": Fixture(
        "mixtral", {**SMALL, "intermediate_size": 28, "num_local_experts": 5, "sliding_window": 24}
    ),
    "qwen3_moe": Fixture(
        "qwen3_moe", {**QWEN3_MOE, "num_hidden_layers": 3, "mlp_only_layers": [1], "norm_topk_prob": True}
    ),
    "qwen3_moe_stacked": Fixture(
        "qwen3_moe",
        {**QWEN3_MOE, "decoder_sparse_step": 2, "use_sliding_window": True, "sliding_window": 20},
        published_names=False,
    ),
    "gemma2": Fixture(
        "gemma2",
        {
            **SMALL,
            **THREE_HEADS,
            "hidden_size": 24,
            "head_dim": 256,
            "sliding_window": 17,
            "query_pre_attn_scalar": 144,
            "attn_logit_softcapping": 5.0,
            "final_logit_softcapping": 8.0,
        },
    ),
    "gemma3": Fixture("gemma3_text", GEMMA3),
    "gemma3_multimodal": Fixture(
        "gemma3",
        {
            "text_config": {**GEMMA3, **THREE_HEADS},
            "vision_config": {
                "hidden_size": 8,
                "intermediate_size": 8,
                "num_hidden_layers": 1,
                "num_attention_heads": 1,
                "image_size": 4,
                "patch_size": 2,
                "vision_use_head": False,
            },
            "mm_tokens_per_image": 4,
        },
    ),
    "phi3": Fixture("phi3", {**SMALL, **THREE_HEADS, "head_dim": 96, "sliding_window": 31}),
    # The original length is passed while the prompt of 33 tokens decodes.
    "phi3_longrope": Fixture(
        "phi3",
        {
            **SMALL,
            **THREE_HEADS,
            "hidden_size": 96,
            "head_dim": 32,
            "original_max_position_embeddings": 50,
            "rope_parameters": {
                "rope_type": "longrope",
                "partial_rotary_factor": 0.75,
                "short_factor": [1 + pair / 8 for pair in range(12)],
                "long_factor": [1.5 + pair for pair in range(12)],
            },
        },
    ),
    # Untied, or it only repeats itself. Six heads take their slopes from two series.
    "bloom": Fixture(
        "bloom", {**TOKENS, "vocab_size": 131, "hidden_size": 48, "n_head": 6, "tie_word_embeddings": False}
    ),
    # RoPE rotates three pairs of each head. Like Pythia 2.8B's ten, that is no whole vector of a CUDA kernel.
    "gpt_neox": Fixture("gpt_neox", {**GPT_NEOX, "hidden_size": 72}, "float16"),
    "gpt_neox_sequential": Fixture(
        "gpt_neox",
        {
            **GPT_NEOX,
            "use_parallel_residual": False,
            "attention_bias": False,
            "hidden_act": "gelu_fast",
            "rope_parameters": {"rope_type": "linear", "factor": 2.0, "partial_rotary_factor": 0.5},
        },
        published_names=False,
    ),
    "olmo2": Fixture("olmo2", {**SMALL, "attention_bias": True}),
    "olmo3": Fixture(
        "olmo3",
        {
            **SMALL,
            "layer_types": ["sliding_attention", "full_attention"],
            "sliding_window": 20,
            "rope_parameters": {
                "full_attention": YARN,
                "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
            },
        },
    ),
    "granite": Fixture(
        "granite",
        {
            **SMALL,
            "embedding_multiplier": 3.0,
            "attention_multiplier": 0.2,
            "residual_multiplier": 0.7,
            "logits_scaling": 1.25,
        },
    ),
    # The second layer has a window instead of RoPE.
    "smollm3": Fixture(
        "smollm3",
        {
            **SMALL,
            "num_hidden_layers": 3,
            "no_rope_layer_interval": 2,
            "use_sliding_window": True,
            "sliding_window": 20,
        },
    ),
}
