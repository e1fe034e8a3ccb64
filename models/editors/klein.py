"""FLUX.2-klein-base."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from diffusers import Flux2Transformer2DModel
from diffusers.pipelines.flux2 import pipeline_flux2_klein as upstream
from PIL.Image import Image, Resampling
from torch import Tensor
from torch.nn.functional import pixel_shuffle

from ...schemas.vision import Size
from .base import Editor

DEFAULT_STEP_COUNT = 50
MIN_SIDE = 64


class Klein(Editor):
    pipeline_class = upstream.Flux2KleinPipeline
    transformer_class = Flux2Transformer2DModel
    vae_elements_per_pixel = 2000
    eager_state_count = 34
    compiled_state_count = 20
    published_bytes: ClassVar = {"transformer": 7.8e9, "text_encoder": 8.1e9}
    lora_targets = r".*\.attn\.(to_q|to_k|to_v|to_out\.0|to_qkv_mlp_proj)|single_transformer_blocks\.\d+\.attn\.to_out"
    text_depends_on_images = False
    empty_prompt = ""

    def get_bucket_size(self, size: Size) -> Size:
        """Round down, because the pipeline would downscale an image of over 1024 squared pixels again."""
        scale = self.resolution / (size[0] * size[1]) ** 0.5
        width, height = (max(int(side * scale + 1e-6) // 16 * 16, MIN_SIDE) for side in size)
        return width, height

    def encode_image(self, image: Image) -> Tensor:
        return self.pipeline._encode_vae_image(self.preprocess_image(image), None)[0]

    def decode_latents(self, grid: Tensor) -> Tensor:
        vae = self.pipeline.vae
        std = (vae.bn.running_var + vae.config.batch_norm_eps).sqrt()
        latents = pixel_shuffle(grid * std.view(-1, 1, 1) + vae.bn.running_mean.view(-1, 1, 1), 2)
        return vae.decode(latents[None].to(self.dtype)).sample[0].float()

    def encode_text(self, prompt: str, conditions: Sequence[Image]) -> Tensor:
        """Concatenate evenly spaced layers up to the transformer's input width: 9, 18 and 27 of the published 36."""
        encoder_config = self.pipeline.text_encoder.config
        layer_count = encoder_config.num_hidden_layers
        selected_count = self.transformer_config["joint_attention_dim"] // encoder_config.hidden_size
        if selected_count == 3 and layer_count >= 27:
            layers = [9, 18, 27]
        else:
            layers = [layer_count * (index + 1) // (selected_count + 1) for index in range(selected_count)]
        return self.pipeline.encode_prompt(prompt, text_encoder_out_layers=layers)[0][0]

    def compute_shift(self, token_count: int) -> float:
        return upstream.compute_empirical_mu(token_count, DEFAULT_STEP_COUNT)

    def get_position_arguments(self, grids: list[Tensor], text: Tensor) -> dict[str, Any]:
        target, *conditions = (grid[None] for grid in grids)
        ids = torch.cat([self.pipeline._prepare_latent_ids(target), self.pipeline._prepare_image_ids(conditions)], 1)
        text_ids = self.pipeline._prepare_text_ids(text)
        return {
            "img_ids": ids.to(self.device, non_blocking=True),
            "txt_ids": text_ids.to(self.device, non_blocking=True),
        }

    def run_pipeline(self, conditions: Sequence[Image], guidance: float, options: dict[str, Any]) -> Image:
        resized_images = [image.resize(self.get_bucket_size(image.size), Resampling.LANCZOS) for image in conditions]
        return self.pipeline(image=resized_images, guidance_scale=guidance, **options).images[0]
