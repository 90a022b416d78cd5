"""Transformers for text."""

import torch
import transformers
from torch import nn

TOKEN_INPUTS = ["input_ids", "attention_mask"]
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DISTILGPT2 = "distilbert/distilgpt2"
T5 = "google-t5/t5-small"


class FirstOutput(nn.Module):
    """Gives a transformers model positional inputs and a single output."""

    def __init__(self, model: nn.Module, names: list[str], **options: object):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options)[0]


def distilbert() -> nn.Module:
    loader = transformers.AutoModelForSequenceClassification
    model = loader.from_pretrained(DISTILBERT, attn_implementation="eager")
    return FirstOutput(model, TOKEN_INPUTS)


def distilgpt2() -> nn.Module:
    loader = transformers.AutoModelForCausalLM
    model = loader.from_pretrained(DISTILGPT2, attn_implementation="eager")
    return FirstOutput(model, TOKEN_INPUTS, use_cache=False)


def t5encoder() -> nn.Module:
    model = transformers.T5EncoderModel.from_pretrained(T5, attn_implementation="eager")
    return FirstOutput(model, TOKEN_INPUTS)


class CachedDecoder(nn.Module):
    """A small GPT with random weights, which takes and returns each layer's keys and values."""

    LAYERS, HEADS, HEAD_WIDTH, VOCABULARY, POSITIONS = 4, 4, 64, 8192, 1024

    def __init__(self) -> None:
        super().__init__()
        width = self.HEADS * self.HEAD_WIDTH
        self.words = nn.Embedding(self.VOCABULARY, width)
        self.positions = nn.Embedding(self.POSITIONS, width)
        self.layers = nn.ModuleList(DecoderLayer(width, self.HEADS) for _ in range(self.LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, self.VOCABULARY))

    def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        start = past[0].shape[2]
        end = start + ids.shape[1]
        positions = torch.arange(start, end)
        is_future = torch.arange(end)[None] > positions[:, None]
        x, present = self.words(ids) + self.positions(positions), []
        for layer, keys, values in zip(self.layers, past[::2], past[1::2], strict=True):
            x, keys, values = layer(x, keys, values, is_future)
            present += [keys, values]
        return self.head(x), *present


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int):
        super().__init__()
        self.width, self.heads = width, heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), widen, nn.GELU(), narrow)

    def forward(
        self, x: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, is_future: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        batch, length, head_width = x.shape[0], x.shape[1], self.width // self.heads
        query, key, value = (
            part.view(batch, length, self.heads, head_width).transpose(1, 2)
            for part in self.project(x).split(self.width, 2)
        )
        keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
        scores = (query @ keys.transpose(2, 3) * head_width**-0.5).masked_fill(is_future, -1e9)
        x = x + self.mix((scores.softmax(3) @ values).transpose(1, 2).reshape(x.shape))
        return x + self.feed_forward(x), keys, values
