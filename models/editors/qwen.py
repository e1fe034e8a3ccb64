"""Qwen-Image-Edit-2509 and -2511."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from diffusers import QwenImageTransformer2DModel
from diffusers.pipelines.qwenimage import pipeline_qwenimage_edit_plus as upstream
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from ...schemas.vision import Size
from .base import Editor


class Qwen(Editor):
    pipeline_class = upstream.QwenImageEditPlusPipeline
    transformer_class = QwenImageTransformer2DModel
    vae_elements_per_pixel = 3000
    eager_state_count = 27
    compiled_state_count = 16
    published_bytes: ClassVar = {"transformer": 40.9e9, "text_encoder": 16.6e9}
    lora_targets = r".*\.attn\.(to_q|to_k|to_v|to_out\.0)"
    text_depends_on_images = True
    empty_prompt = " "

    def load_on_host(self, without: str | None = None) -> None:
        super().load_on_host(without)
        if self.pipeline.text_encoder is not None:
            self.pipeline.text_encoder.register_forward_pre_hook(mark_image_tokens, with_kwargs=True)

    def get_bucket_size(self, size: Size) -> Size:
        return upstream.calculate_dimensions(self.resolution**2, size[0] / size[1])

    def encode_image(self, image: Image) -> Tensor:
        return pixel_unshuffle(
            self.pipeline._encode_vae_image(self.preprocess_image(image)[:, :, None], None)[0, :, 0], 2
        )

    def decode_latents(self, grid: Tensor) -> Tensor:
        vae = self.pipeline.vae
        mean, std = (grid.new_tensor(vae.config[f"latents_{name}"]).view(-1, 1, 1) for name in ("mean", "std"))
        latents = pixel_shuffle(grid, 2) * std + mean
        return vae.decode(latents[None, :, None].to(self.dtype)).sample[0, :, 0].float()

    def encode_text(self, prompt: str, conditions: Sequence[Image]) -> Tensor:
        area = max(upstream.CONDITION_IMAGE_SIZE * (self.resolution / 1024) ** 2, 64**2)
        sizes = [upstream.calculate_dimensions(area, image.width / image.height) for image in conditions]
        resized_images = [
            self.pipeline.image_processor.resize(image, height, width)
            for image, (width, height) in zip(conditions, sizes, strict=True)
        ]
        return self.pipeline.encode_prompt(prompt, image=resized_images)[0][0]

    def compute_shift(self, token_count: int) -> float:
        names = ("base_image_seq_len", "max_image_seq_len", "base_shift", "max_shift")
        return upstream.calculate_shift(token_count, *(self.pipeline.scheduler.config[name] for name in names))

    def get_position_arguments(self, grids: list[Tensor], text: Tensor) -> dict[str, Any]:
        return {"img_shapes": [[(1, *grid.shape[1:]) for grid in grids]], "encoder_hidden_states_mask": None}

    def run_pipeline(self, conditions: Sequence[Image], guidance: float, options: dict[str, Any]) -> Image:
        # The pipeline has no argument for the conditions' size, which must equal their size in training.
        default_area = upstream.VAE_IMAGE_SIZE
        upstream.VAE_IMAGE_SIZE = self.resolution**2
        try:
            return self.pipeline(image=list(conditions), true_cfg_scale=guidance, **options).images[0]
        finally:
            upstream.VAE_IMAGE_SIZE = default_area


def mark_image_tokens(encoder: Any, arguments: tuple, options: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    """Add `mm_token_type_ids`. The pipeline omits it, so transformers 5 would give image tokens text positions."""
    is_image = options["input_ids"] == encoder.config.image_token_id
    return arguments, {"mm_token_type_ids": is_image.to(torch.int32)} | options
