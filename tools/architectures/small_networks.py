"""Small networks of many families, with random weights, and inputs of any size for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import transformers as hf
from torch import nn

Feeds = dict[str, np.ndarray[Any, Any]]
VOCABULARY, WIDTH, HEADS = 200, 32, 4
EAGER = {"attn_implementation": "eager"}  # for models whose fused attention does not export
TEXT_AXES = {0: "batch", 1: "sequence"}


@dataclass(frozen=True)
class Network:
    """`feeds(rng, batch, length)` makes inputs. `length` is a count of tokens, or sets a size."""

    build: Callable[[], nn.Module]
    feeds: Callable[[np.random.Generator, int, int], Feeds]
    axes: dict[str, dict[int, str]]
    quantization: dict[str, Any] = field(default_factory=dict)


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module, *names: str, **options: object):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options)[0]


class Cached(nn.Module):
    """One step of a decoder of one layer."""

    def __init__(self, model: nn.Module):
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids, mask, keys, values = inputs
        cache = hf.DynamicCache()
        cache.update(keys, values, 0)
        logits = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, cache.layers[0].keys, cache.layers[0].values


class SqueezeExcite(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 24, 3, 2, 1), nn.Hardswish(), nn.Conv2d(24, 24, 5, 1, 2, groups=24)
        )
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(24, 6, 1), nn.SiLU(), nn.Conv2d(6, 24, 1)
        )
        self.head = nn.Sequential(nn.Conv2d(24, 40, 1), nn.ReLU6(), nn.AvgPool2d(3, 2, 1))
        self.classes = nn.Linear(40, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.body(x)
        return self.classes(self.head(x * self.gate(x).sigmoid()).mean((2, 3)))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding=1), nn.LeakyReLU())
        self.bottom = nn.Sequential(nn.Conv2d(16, 16, 3, 2, 1), nn.GroupNorm(4, 16), nn.PReLU(16))
        self.up = nn.ConvTranspose2d(32, 8, 2, 2)
        self.out = nn.Conv2d(16, 2, 3, padding=1, padding_mode="reflect")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        top = self.down(x)
        middle = self.middle(top)
        bottom = nn.functional.interpolate(self.bottom(middle), middle.shape[2:], mode="bilinear")
        return self.out(torch.cat([top, self.up(torch.cat([middle, bottom], 1))], 1))


def image(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {"image": rng.standard_normal((batch, 3, 32, 32), np.float32)}


def any_image(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {"image": rng.standard_normal((batch, 3, 8 + 4 * length, 12 + 8 * length), np.float32)}


def tokens(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
    return {"ids": rng.integers(2, VOCABULARY, (batch, length)), "mask": mask.astype(np.int64)}


def cached(heads: int) -> Callable[[np.random.Generator, int, int], Feeds]:
    def feeds(rng: np.random.Generator, batch: int, length: int) -> Feeds:
        past = length - 1
        keys, values = rng.standard_normal((2, batch, heads, past, WIDTH // HEADS), np.float32)
        ids, mask = tokens(rng, batch, length)["ids"], np.ones((batch, past + length), np.int64)
        return {"ids": ids, "mask": mask, "keys": keys, "values": values}

    return feeds


def audio(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {"audio": rng.standard_normal((batch, 100 + 37 * length), np.float32)}


def spectrogram(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {"audio": rng.standard_normal((batch, 16, 40), np.float32)}


def _model(kind: str, **settings: Any) -> nn.Module:
    if "depths" in settings:  # a network of stages has sizes for each
        return hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **settings), **EAGER)
    layers = {"num_hidden_layers": 1, "num_attention_heads": HEADS, "intermediate_size": 48}
    sizes = {"hidden_size": WIDTH, "vocab_size": VOCABULARY, **layers}
    config = hf.AutoConfig.for_model(kind, **sizes | settings)
    is_decoder = kind in ("gpt2", "llama")
    loader = hf.AutoModelForCausalLM if is_decoder else hf.AutoModel
    return loader.from_config(config, **EAGER if kind == "t5" else {})


def vision(kind: str, quantization: dict[str, Any], **settings: Any) -> Network:
    def build() -> nn.Module:
        return FirstOutput(_model(kind, image_size=32, **settings), "pixel_values")

    return Network(build, image, {"image": {0: "batch"}}, quantization)


def encoder(kind: str, quantization: dict[str, Any], **settings: Any) -> Network:
    def build() -> nn.Module:
        model = _model(kind, **settings)
        return FirstOutput(model.encoder if kind == "t5" else model, "input_ids", "attention_mask")

    return Network(build, tokens, {"ids": TEXT_AXES, "mask": TEXT_AXES}, quantization)


def decoder(kind: str, heads: int, **settings: Any) -> Network:
    past = {0: "batch", 2: "past"}
    axes = {"ids": TEXT_AXES, "mask": {0: "batch", 1: "total"}, "keys": past, "values": past}
    return Network(lambda: Cached(_model(kind, **settings)), cached(heads), axes, DYNAMIC)


def wav2vec2() -> nn.Module:
    convs = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    positions = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    return FirstOutput(_model("wav2vec2", **convs, **positions), "input_values")


def whisper() -> nn.Module:
    decoding = {"decoder_layers": 1, "decoder_attention_heads": HEADS, "pad_token_id": 0}
    model = _model("whisper", num_mel_bins=16, max_source_positions=20, **decoding)
    return FirstOutput(model.encoder, "input_features")


# Arguments of ONNX Runtime's quantizers, with enums by name.
DYNAMIC = {"dynamic": True, "weight_type": "QInt8"}
DYNAMIC_UNSIGNED = {"dynamic": True, "weight_type": "QUInt8"}
QDQ = {"activation_type": "QUInt8", "weight_type": "QInt8", "per_channel": True}
QDQ_SIGNED = {"activation_type": "QInt8", "weight_type": "QInt8"}
QDQ_16_BIT = {"activation_type": "QUInt16", "weight_type": "QInt8", "per_channel": True}
OPERATORS = {"activation_type": "QUInt8", "weight_type": "QUInt8", "quant_format": "QOperator"}

ANY_IMAGE = {"image": {0: "batch", 2: "height", 3: "width"}}
NETWORKS = {
    "squeeze_excite": Network(SqueezeExcite, image, {"image": {0: "batch"}}, OPERATORS),
    "dynamic_cnn": Network(SqueezeExcite, any_image, ANY_IMAGE, DYNAMIC_UNSIGNED),
    "unet": Network(UNet, any_image, ANY_IMAGE, QDQ_SIGNED),
    "vit": vision("vit", QDQ, patch_size=8),
    "swin": vision("swin", DYNAMIC, embed_dim=16, depths=[2, 1], num_heads=[2, 2], window_size=4),
    "convnext": vision("convnext", QDQ_16_BIT, num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]),
    "t5_encoder": encoder("t5", DYNAMIC | {"per_channel": True}, d_kv=8, d_ff=48, num_layers=1),
    "bert": encoder("bert", QDQ | {"op_types_to_quantize": ["Gemm", "MatMul"]}),
    "roberta": encoder("roberta", DYNAMIC_UNSIGNED),
    "mpnet": encoder("mpnet", DYNAMIC),
    "deberta": encoder("deberta-v2", DYNAMIC, relative_attention=True, pos_att_type=["c2p", "p2c"]),
    "cached_gpt2": decoder("gpt2", HEADS),
    "cached_llama": decoder("llama", 2, num_key_value_heads=2),
    "wav2vec2": Network(wav2vec2, audio, {"audio": {0: "batch", 1: "samples"}}, DYNAMIC),
    "whisper_encoder": Network(whisper, spectrogram, {"audio": {0: "batch"}}, QDQ),
}
