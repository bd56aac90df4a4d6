"""Tiny random models of the families that people use, with what is peculiar to each turned on."""

import torch
import toys
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)

SMALL = {
    "vocab_size": len(toys.WORDS),
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 32,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": None,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
ROUTED = {
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "first_k_dense_replace": 1,
    "n_group": 1,
    "topk_group": 1,
}
LATENT = ROUTED | {
    "num_key_value_heads": 4,
    "q_lora_rank": 16,
    "kv_lora_rank": 16,
    "qk_nope_head_dim": 8,
    "qk_rope_head_dim": 4,
    "v_head_dim": 6,
}
SLIDING = GROUPED | {
    "sliding_window": 4,
    "layer_types": ["sliding_attention", "full_attention", "full_attention"],
}
LINEAR = GROUPED | {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 4,
    "linear_value_head_dim": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
LLAMA_3 = GROUPED | {
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 100.0,
        "factor": 4.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8,
    }
}
LLAMA_4 = GROUPED | {
    "num_local_experts": 4,
    "intermediate_size_mlp": 48,
    "interleave_moe_layer_step": 2,
    "no_rope_layer_interval": 2,
    "attention_chunk_size": 4,
}
GEMMA_2 = SLIDING | {"final_logit_softcapping": 2.0, "query_pre_attn_scalar": 8}
GEMMA_3 = SLIDING | {"query_pre_attn_scalar": 8}
GEMMA_4 = SLIDING | {
    "global_head_dim": 16,
    "final_logit_softcapping": 2.0,
    "hidden_size_per_layer_input": 4,
    "vocab_size_per_layer_input": len(toys.WORDS),
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", *["full_attention"] * 3],
    "num_kv_shared_layers": 1,
}
GEMMA_4_EXPERTS = GEMMA_4 | {
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 16,
    "hidden_size_per_layer_input": 0,
    "num_kv_shared_layers": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
}
GRANITE = {
    "num_key_value_heads": 2,
    "residual_multiplier": 0.3,
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.2,
    "logits_scaling": 2.0,
}
FALCON_H1 = GROUPED | {
    "mamba_d_ssm": 16,
    "mamba_n_heads": 2,
    "mamba_d_state": 4,
    "mamba_chunk_size": 4,
    "attention_in_multiplier": 0.8,
    "attention_out_multiplier": 0.6,
    "key_multiplier": 0.7,
    "ssm_out_multiplier": 0.4,
    "mlp_multipliers": [0.9, 0.5],
    "embedding_multiplier": 2.0,
    "lm_head_multiplier": 0.5,
}
_SIGHT = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 8,
    "patch_size": 4,
}
_QWEN_SIGHT = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 1,
    "out_hidden_size": 32,
    "num_position_embeddings": 4,
    "patch_size": 2,
}


def _seeing(text, vision=_SIGHT, **keys):
    return {"text_config": SMALL | text, "vision_config": vision, **keys}


# By name: the model type, and what its config changes.
FAMILIES = {
    "GPT-2": ("gpt2", {}),
    "GPT-NeoX": ("gpt_neox", {}),
    "Llama 3": ("llama", LLAMA_3),
    "Llama 4": ("llama4_text", LLAMA_4),
    "Llama 4, multimodal": (
        "llama4",
        _seeing(
            LLAMA_4, _SIGHT | dict.fromkeys(["projector_input_dim", "projector_output_dim"], 8)
        ),
    ),
    "Qwen 2.5": ("qwen2", GROUPED),
    "Qwen 3": ("qwen3", GROUPED),
    "Qwen 3 MoE": ("qwen3_moe", GROUPED | EXPERTS),
    "Qwen 3.5": ("qwen3_5_text", LINEAR),
    "Qwen 3.5, multimodal": ("qwen3_5", _seeing(LINEAR, _QWEN_SIGHT)),
    "Gemma 2": ("gemma2", GEMMA_2),
    "Gemma 3": ("gemma3_text", GEMMA_3),
    "Gemma 3, multimodal": ("gemma3", _seeing(GEMMA_3, mm_tokens_per_image=4)),
    "Gemma 4": ("gemma4_text", GEMMA_4),
    "Gemma 4 MoE": ("gemma4_text", GEMMA_4_EXPERTS),
    "Gemma 4, multimodal": (
        "gemma4",
        _seeing(
            GEMMA_4 | {"pad_token_id": 1},
            _SIGHT | {"num_key_value_heads": 1, "head_dim": 8, "position_embedding_size": 4},
        ),
    ),
    "Mistral": ("mistral", GROUPED | {"sliding_window": 4}),
    "Mistral 3, multimodal": ("mistral3", _seeing(GROUPED | {"model_type": "mistral"})),
    "Mixtral": ("mixtral", GROUPED | LOCAL_EXPERTS),
    "GPT-OSS": ("gpt_oss", SLIDING | LOCAL_EXPERTS),
    "Phi-3": ("phi3", {"num_key_value_heads": 2}),
    "OLMo": ("olmo", {}),
    "OLMo 2": ("olmo2", {}),
    "OLMoE": ("olmoe", {"num_experts": 4, "num_experts_per_tok": 2}),
    "DeepSeek-V2": ("deepseek_v2", LATENT),
    "DeepSeek-V3": ("deepseek_v3", LATENT),
    "GLM-4": ("glm4", GROUPED),
    "GLM-4.5": ("glm4_moe", GROUPED | ROUTED),
    "Granite": ("granite", GRANITE),
    "Granite MoE": ("granitemoe", GRANITE | LOCAL_EXPERTS),
    "Cohere": ("cohere", {"logit_scale": 0.5}),
    "Cohere 2": ("cohere2", SLIDING | {"logit_scale": 0.5}),
    "SmolLM3": ("smollm3", GROUPED | {"no_rope_layer_interval": 2}),
    "LFM2": (
        "lfm2",
        {
            "num_key_value_heads": 2,
            "layer_types": ["conv", "full_attention", "full_attention"],
            "block_auto_adjust_ff_dim": False,
        },
    ),
    "Qwen3-Next": ("qwen3_next", LINEAR | EXPERTS | {"shared_expert_intermediate_size": 16}),
    "StarCoder2": ("starcoder2", {"num_key_value_heads": 2}),
    "OPT": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2}),
    "BLOOM": ("bloom", {}),
    "CodeGen": ("codegen", {"rotary_dim": 4}),
    "Falcon-H1": ("falcon_h1", FALCON_H1),
}


@torch.no_grad()
def build(family, **changes):
    """Norms, biases and scalars are random too: at 0 or 1 they would hide a fault."""
    kind, settings = FAMILIES[family]
    settings = settings if "text_config" in settings else SMALL | settings
    config = AutoConfig.for_model(kind, **settings | changes)
    sees = type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    torch.manual_seed(0)
    auto = AutoModelForImageTextToText if sees else AutoModelForCausalLM
    model = auto.from_config(config, attn_implementation="eager").eval()
    for weight in model.parameters():
        if weight.ndim == 1:
            weight += 0.2 * torch.randn_like(weight)
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.uniform_(0.6, 0.9)
    return model


def with_lora(model, **keys):
    from peft import LoraConfig, get_peft_model

    settings = {"r": 4, "target_modules": "all-linear", "init_lora_weights": False} | keys
    is_transposed = model.config.model_type == "gpt2"
    torch.manual_seed(1)
    return get_peft_model(model, LoraConfig(fan_in_fan_out=is_transposed, **settings)).eval()


def save_with_lora(model, folder, **keys):
    """The adapted model, and its folder, which names the base's."""
    model.name_or_path = str(toys.save(model, folder / "base"))
    adapted = with_lora(model, **keys)
    adapted.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return adapted, folder / "adapter"
