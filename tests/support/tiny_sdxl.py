"""SDXL and BLIP-2 as tiny random networks of the real classes."""

import diffusers
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

BYTE_TOKENS = sorted(ByteLevel.alphabet())
SMALL_CONFIG = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
SDXL_UNET = {
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
    **{"block_out_channels": (320, 640, 1280), "attention_head_dim": (5, 10, 20), "layers_per_block": 2},
    **{"transformer_layers_per_block": (1, 2, 10), "cross_attention_dim": 2048, "use_linear_projection": True},
    **{"addition_embed_type": "text_time", "addition_time_embed_dim": 256},
    "projection_class_embeddings_input_dim": 2816,
}
"""The published configuration."""


def write_tiny_sdxl(directory):
    torch.manual_seed(0)
    tokens = ["<|startoftext|>", "<|endoftext|>", *BYTE_TOKENS, *(f"{token}</w>" for token in BYTE_TOKENS)]
    tokenizer = transformers.CLIPTokenizer(
        vocab={token: token_id for token_id, token in enumerate(tokens)}, merges=[], model_max_length=77
    )
    text_config = transformers.CLIPTextConfig(
        vocab_size=len(tokens), bos_token_id=0, eos_token_id=1, projection_dim=8, **SMALL_CONFIG
    )
    sizes = {"block_out_channels": (8, 8, 16), "attention_head_dim": (1, 1, 2), "transformer_layers_per_block": 1}
    sizes |= {"cross_attention_dim": 16, "addition_time_embed_dim": 4, "projection_class_embeddings_input_dim": 32}
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    diffusers.StableDiffusionXLPipeline(
        unet=diffusers.UNet2DConditionModel(
            **SDXL_UNET | sizes | {"layers_per_block": 1}, norm_num_groups=1, sample_size=8
        ),
        vae=diffusers.AutoencoderKL(block_out_channels=(4,) * 4, norm_num_groups=1, scaling_factor=2, **blocks),
        text_encoder=transformers.CLIPTextModel(text_config),
        text_encoder_2=transformers.CLIPTextModelWithProjection(text_config),
        tokenizer=tokenizer,
        tokenizer_2=tokenizer,
        scheduler=diffusers.DDIMScheduler(
            1000, 0.00085, 0.012, "scaled_linear", clip_sample=False, set_alpha_to_one=False, steps_offset=1
        ),
    ).save_pretrained(directory)
    return str(directory)


def write_tiny_blip2(directory):
    torch.manual_seed(0)
    tokenizer = transformers.GPT2Tokenizer(
        vocab={token: token_id for token_id, token in enumerate(["<|endoftext|>", *BYTE_TOKENS])}, merges=[]
    )
    processor = transformers.Blip2Processor(
        transformers.BlipImageProcessor(size={"height": 28, "width": 28}), tokenizer, 4
    )
    language = {"model_type": "opt", "vocab_size": len(tokenizer), "ffn_dim": 8, "word_embed_proj_dim": 8}
    config = transformers.Blip2Config(
        vision_config=SMALL_CONFIG | {"image_size": 28},
        qformer_config=SMALL_CONFIG,
        text_config=SMALL_CONFIG | language,
        num_query_tokens=4,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    transformers.Blip2ForConditionalGeneration(config).save_pretrained(directory)
    processor.save_pretrained(directory)
    return str(directory)
