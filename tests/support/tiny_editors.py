"""Qwen-Image-Edit and FLUX.2-klein as tiny random pipelines of the real classes."""

import diffusers
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
TEXT_CONFIG = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 300,
}


def _make_tokenizer(**options):
    vocab = {token: token_id for token_id, token in enumerate([*sorted(ByteLevel.alphabet()), "<|endoftext|>"])}
    return transformers.Qwen2Tokenizer(vocab=vocab, merges=[], extra_special_tokens=SPECIAL_TOKENS, **options)


def _make_scheduler():
    return diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True, max_shift=0.9, max_image_seq_len=8192)


def write_tiny_qwen(directory, **transformer_options):
    torch.manual_seed(0)
    tokenizer = _make_tokenizer()
    ids = map(tokenizer.convert_tokens_to_ids, SPECIAL_TOKENS[2:])
    config = transformers.Qwen2_5_VLConfig(
        text_config=TEXT_CONFIG
        | {"num_hidden_layers": 2, "rope_parameters": {"rope_type": "default", "mrope_section": [1, 1, 2]}},
        vision_config={"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 16},
        **dict(
            zip([f"{name}_token_id" for name in ("vision_start", "vision_end", "image", "video")], ids, strict=True)
        ),
    )
    diffusers.QwenImageEditPlusPipeline(
        transformer=diffusers.QwenImageTransformer2DModel(
            2, 16, 4, 2, 16, 3, 16, axes_dims_rope=(8, 4, 4), **transformer_options
        ),
        vae=diffusers.AutoencoderKLQwenImage(
            8,
            4,
            [1, 1, 2, 2],
            1,
            [],
            [False, True, True],
            latents_mean=[0.1, -0.2, 0, 0.3],
            latents_std=[0.5, 2, 1, 1.5],
        ),
        text_encoder=transformers.Qwen2_5_VLForConditionalGeneration(config),
        tokenizer=tokenizer,
        processor=transformers.Qwen2VLProcessor(
            transformers.Qwen2VLImageProcessor(), tokenizer, transformers.Qwen2VLVideoProcessor()
        ),
        scheduler=_make_scheduler(),
    ).save_pretrained(directory)
    return str(directory)


def write_tiny_klein(directory):
    torch.manual_seed(0)
    vae = diffusers.AutoencoderKLFlux2(
        block_out_channels=(8,) * 4, layers_per_block=1, latent_channels=4, norm_num_groups=1
    )
    vae.bn.running_mean.uniform_(-0.1, 0.1)
    vae.bn.running_var.uniform_(0.05, 0.2)
    diffusers.Flux2KleinPipeline(
        transformer=diffusers.Flux2Transformer2DModel(
            **{"in_channels": 16, "num_layers": 1, "num_single_layers": 1, "attention_head_dim": 16},
            **{
                "num_attention_heads": 3,
                "joint_attention_dim": 48,
                "axes_dims_rope": [4] * 4,
                "guidance_embeds": False,
            },
        ),
        vae=vae,
        text_encoder=transformers.Qwen3ForCausalLM(
            transformers.Qwen3Config(**TEXT_CONFIG, num_hidden_layers=28, head_dim=8)
        ),
        tokenizer=_make_tokenizer(chat_template="{{ messages[0].content }}."),
        scheduler=_make_scheduler(),
    ).save_pretrained(directory)
    return str(directory)
