"""DETR, DINOv2, SigLIP, SAM and SAM 2 as PyTorch modules with one interface. graphs/ is exported from them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from .hub import load_pretrained
from .sam import INPUT_SIZE
from .weights import get_weights_path

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
SIGLIP_PATCH_LAYERS = (3, 5, 7)
SAM_VARIANTS_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}


class Network(nn.Module):
    """An encoder that takes a batch of images, and a decoder that takes one image's features and its prompts."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model: Any = model
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN).view(3, 1, 1) * 255)
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD).view(3, 1, 1) * 255)

    def forward(self, image: Tensor, *prompts: Tensor) -> Sequence[Tensor]:
        """`image` is (height, width, 3) uint8 RGB."""
        batch = self.normalize_images(image[None])
        features = [level[0] for level in self.encode(batch)]
        return self.decode(features, *prompts)

    def normalize_images(self, images: Tensor) -> Tensor:
        """Convert (batch, height, width, 3) uint8 RGB to (batch, 3, height, width) float32 in standard deviations."""
        batch = images.permute(0, 3, 1, 2).float()
        return (batch - self.mean) / self.std

    def encode(self, batch: Tensor) -> Sequence[Tensor]:
        """Return tensors whose first axis is the batch. `batch` is the output of `normalize_images`."""
        raise NotImplementedError

    def encode_images(self, images: Sequence[Tensor]) -> Sequence[Sequence[Tensor]]:
        """Return the features of each of `images`, (1, 3, height, width) and normalized, from one batch."""
        if len({image.shape for image in images}) > 1:
            return self.encode_padded(images)
        return list(zip(*self.encode(torch.cat(list(images))), strict=True))

    def encode_padded(self, images: Sequence[Tensor]) -> Sequence[Sequence[Tensor]]:
        """As `encode_images`, for different shapes. The padding must not change any image's features."""
        raise NotImplementedError

    def decode(self, features: Sequence[Tensor], *prompts: Tensor) -> Sequence[Tensor]:
        """`features` is one image's row of each tensor from `encode`."""
        return features


class DetrNetwork(Network):
    """Outputs (queries, classes + 1) probabilities and (queries, 4) boxes as x, y, width, height in [0, 1]."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForObjectDetection

        super().__init__(load_pretrained(name, AutoModelForObjectDetection.from_pretrained))

    def encode(self, batch: Tensor, pixel_mask: Tensor | None = None) -> Sequence[Tensor]:
        output = self.model(batch, pixel_mask=pixel_mask)
        return [output.logits.float().softmax(-1), output.pred_boxes]

    def encode_padded(self, images: Sequence[Tensor]) -> Sequence[Sequence[Tensor]]:
        """Not thread-safe. DETR's mask covers only its transformer, so each convolution's padding is zeroed too."""
        batch = _pad_images(images)
        mask = _pad_images([torch.ones_like(image[:, :1]) for image in images])

        def zero_padding(_convolution: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0] * functional.interpolate(mask, inputs[0].shape[2:]).to(inputs[0].dtype)

        with ExitStack() as hooks:
            for layer in self.model.modules():
                if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1):
                    hooks.enter_context(layer.register_forward_pre_hook(zero_padding))
            return list(zip(*self.encode(batch, mask[:, 0]), strict=True))


def _pad_images(images: Sequence[Tensor]) -> Tensor:
    """Concatenate (1, channels, height, width) `images`, with zeros at the right and bottom of the smaller ones."""
    height, width = (max(image.shape[axis] for image in images) for axis in (2, 3))
    return torch.cat(
        [functional.pad(image, (0, width - image.shape[3], 0, height - image.shape[2])) for image in images]
    )


class DinoNetwork(Network):
    """Outputs (tokens, channels) unit vectors twice: after all layers, and after two thirds of them.

    The class token is first, and the patches are last, in row-major order.
    """

    def __init__(self, name: str) -> None:
        from transformers import AutoModel

        super().__init__(load_pretrained(name, AutoModel.from_pretrained))

    def encode(self, batch: Tensor) -> Sequence[Tensor]:
        return self._apply_layers(self.model.embeddings(batch), None)

    def encode_padded(self, images: Sequence[Tensor]) -> Sequence[Sequence[Tensor]]:
        from transformers.masking_utils import create_bidirectional_mask

        sequences = [self.model.embeddings(image)[0] for image in images]
        tokens = pad_sequence(sequences, batch_first=True)
        is_token = pad_sequence([sequence.new_ones(len(sequence)) for sequence in sequences], batch_first=True) > 0
        mask = create_bidirectional_mask(config=self.model.config, inputs_embeds=tokens, attention_mask=is_token)
        outputs = self._apply_layers(tokens, mask)
        return [[output[index, : len(sequence)] for output in outputs] for index, sequence in enumerate(sequences)]

    def _apply_layers(self, tokens: Tensor, attention_mask: Any) -> Sequence[Tensor]:
        layers = self.model.encoder.layer
        boundary = 2 * len(layers) // 3
        for layer in layers[:boundary]:
            tokens = layer(tokens, attention_mask)
        intermediate_tokens = tokens
        for layer in layers[boundary:]:
            tokens = layer(tokens, attention_mask)
        outputs = self.model.layernorm(tokens), intermediate_tokens
        return [functional.normalize(output.float(), dim=-1) for output in outputs]


class SiglipNetwork(Network):
    """Outputs unit vectors: (channels,) for the image, and (layers, patches, channels) for SIGLIP_PATCH_LAYERS.

    The layers after those run on a checkerboard of half the patches, which saves a fifth of the time.
    """

    def __init__(self, name: str) -> None:
        from transformers import SiglipModel

        super().__init__(load_pretrained(name, SiglipModel.from_pretrained).vision_model)
        rows, columns = np.indices([self.model.config.image_size // self.model.config.patch_size] * 2)
        self.checkerboard = nn.Buffer(torch.from_numpy(np.flatnonzero((rows + columns) % 2 == 0)))
        self.mean.fill_(127.5)
        self.std.fill_(127.5)

    def encode(self, batch: Tensor) -> Sequence[Tensor]:
        tokens = self.model.embeddings(batch)
        patch_tokens = []
        for layer_number, layer in enumerate(self.model.encoder.layers, 1):
            tokens = layer(tokens, None)
            if layer_number in SIGLIP_PATCH_LAYERS:
                patch_tokens.append(tokens)
            if layer_number == SIGLIP_PATCH_LAYERS[-1]:
                tokens = tokens[:, self.checkerboard]
        outputs = self.model.head(self.model.post_layernorm(tokens)), torch.stack(patch_tokens, 1)
        return [functional.normalize(output.float(), dim=-1) for output in outputs]


class SamNetwork(Network):
    """Takes (boxes, 4) corners in input pixels. Outputs (boxes, INPUT_SIZE / 4, INPUT_SIZE / 4) mask logits."""

    def __init__(self, name: str) -> None:
        from segment_anything import sam_model_registry

        weights = torch.load(get_weights_path(name), map_location="cpu", weights_only=True)
        width = weights["image_encoder.pos_embed"].shape[-1]
        model = sam_model_registry[SAM_VARIANTS_BY_WIDTH[width]]()
        model.load_state_dict(weights)
        model.prompt_encoder.input_image_size = (INPUT_SIZE, INPUT_SIZE)
        model.prompt_encoder.image_embedding_size = (INPUT_SIZE // 16, INPUT_SIZE // 16)
        super().__init__(model)

    def encode(self, batch: Tensor) -> Sequence[Tensor]:
        """Run the image encoder with its position embedding resized to `batch`."""
        encoder = self.model.image_encoder
        tokens = encoder.patch_embed(batch)
        positions = functional.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), tokens.shape[1:3], mode="bicubic")
        tokens = tokens + positions.permute(0, 2, 3, 1)
        for block in encoder.blocks:
            tokens = block(tokens)
        return [encoder.neck(tokens.permute(0, 3, 1, 2))]

    def decode(self, features: Sequence[Tensor], *prompts: Tensor) -> Sequence[Tensor]:
        prompt_encoder = self.model.prompt_encoder
        sparse_prompts, dense_prompts = prompt_encoder(points=None, boxes=prompts[0], masks=None)
        positions = prompt_encoder.get_dense_pe()
        logits, _ = self.model.mask_decoder(features[0][None], positions, sparse_prompts, dense_prompts, False)
        return [logits[:, 0]]


class Sam2Network(Network):
    """Has the inputs and outputs of `SamNetwork`."""

    def __init__(self, name: str) -> None:
        from transformers import Sam2Model

        super().__init__(load_pretrained(name, Sam2Model.from_pretrained))
        self.model.prompt_encoder.input_image_size = INPUT_SIZE

    def encode(self, batch: Tensor) -> Sequence[Tensor]:
        encoder, decoder = self.model.vision_encoder, self.model.mask_decoder
        stages = encoder.backbone(batch).intermediate_hidden_states
        coarse = encoder.neck(stages)[0][-3] + self.model.no_memory_embedding.view(-1, 1, 1)
        fine = _apply_projections(stages[0], encoder.neck.convs[-1], decoder.conv_s0)
        middle = _apply_projections(stages[1], encoder.neck.convs[-2], decoder.conv_s1)
        return [fine, middle, coarse]

    def decode(self, features: Sequence[Tensor], *prompts: Tensor) -> Sequence[Tensor]:
        *fine_levels, embeddings = (level[None] for level in features)
        rows, columns = (
            (torch.arange(count, device=embeddings.device) + 0.5) / count for count in embeddings.shape[2:]
        )
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
        positions = self.model.shared_image_embedding(centres).permute(2, 0, 1)[None]
        sparse_prompts, dense_prompts = self.model.prompt_encoder(None, None, prompts[0][None], None)
        logits, *_ = self.model.mask_decoder(
            embeddings, positions, sparse_prompts, dense_prompts[..., :1, :1], False, fine_levels
        )
        return [logits[0, :, 0]]


def _apply_projections(tokens: Tensor, first: Any, second: Any) -> Tensor:
    """Apply two 1 x 1 convolutions to channels-last `tokens` as one matrix product. The result is channels-first."""
    second_weight = second.weight.flatten(1)
    bias = functional.linear(first.bias, second_weight, second.bias)
    return functional.linear(tokens, second_weight @ first.weight.flatten(1), bias).permute(0, 3, 1, 2)


def detach_batch_norms(network: nn.Module) -> Iterator[tuple[nn.Conv2d, nn.Module]]:
    """Remove DETR's frozen batch norms from `network`, and yield each with the convolution that precedes it."""
    for block in list(network.modules()):
        children = list(block.named_children())
        for (_, convolution), (name, norm) in pairwise(children):
            if isinstance(convolution, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                setattr(block, name, nn.Identity())
                yield convolution, norm


def fuse_batch_norm(convolution: nn.Conv2d, norm: Any) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of one convolution that equals the bias-free `convolution` followed by `norm`."""
    scales = norm.weight * (norm.running_var + 1e-5).rsqrt()
    weight = convolution.weight * scales.reshape(-1, 1, 1, 1)
    return weight, norm.bias - norm.running_mean * scales
