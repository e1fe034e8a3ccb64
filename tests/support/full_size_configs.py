"""The published sizes of each pipeline's networks. The tokenizers and special token ids stay the tiny ones."""

import json

from .tiny_sdxl import SDXL_UNET

QWEN_TEXT = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
QWEN_TEXT |= {"num_attention_heads": 28, "num_key_value_heads": 4, "layer_types": None}
QWEN_TEXT |= {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}}
QWEN_VISION = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}
KLEIN_TEXT = {"hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": 36, "vocab_size": 151936}
KLEIN_TEXT |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "layer_types": None}
KLEIN_TRANSFORMER = {"num_layers": 5, "num_single_layers": 20, "num_attention_heads": 24}
KLEIN_TRANSFORMER |= {"joint_attention_dim": 7680, "guidance_embeds": False}
CLIP_L = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12}
CLIP_G = {"hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32, "num_attention_heads": 20}
SDXL_VAE = {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2, "norm_num_groups": 32}


def create_full_size_configs(name, tiny_directory):
    """Return each component's config. An omitted key has the class's default, which is the published value."""

    def read_config(component):
        return json.loads((tiny_directory / component / "config.json").read_text())

    text_config = read_config("text_encoder")
    if name == "qwen":
        text_config["text_config"] |= QWEN_TEXT
        text_config["vision_config"] |= QWEN_VISION
        return {"transformer": {}, "vae": {}, "text_encoder": text_config}
    if name == "klein":
        return {"transformer": KLEIN_TRANSFORMER, "vae": {}, "text_encoder": text_config | KLEIN_TEXT}
    return {
        "unet": SDXL_UNET | {"sample_size": 128},
        "vae": read_config("vae") | SDXL_VAE,
        "text_encoder": text_config | CLIP_L,
        "text_encoder_2": text_config | CLIP_G | {"projection_dim": 1280},
    }
