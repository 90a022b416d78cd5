"""Image classifiers. All but ResNet-18 and ResNet-50 have seeded random weights: right for speed
and for agreement with a reference, meaningless for accuracy."""

from collections import OrderedDict

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

import samples
from text_networks import FirstOutput

CLASSES = 1000


def conv(cin: int, cout: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Conv2d(cin, cout, size, stride, size // 2, groups=groups, bias=False)


def normalized(cin: int, cout: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [conv(cin, cout, size, stride, groups), nn.BatchNorm2d(cout)]


def preactivated(cin: int, cout: int, size: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(cin), nn.ReLU(), conv(cin, cout, size)]


def stem() -> dict[str, nn.Module]:
    pool = nn.MaxPool2d(3, 2, 1)
    return {"conv1": conv(3, 64, 7, 2), "bn1": nn.BatchNorm2d(64), "act": nn.ReLU(), "pool": pool}


def head(width: int) -> dict[str, nn.Module]:
    return {"mean": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(width, CLASSES)}


def settled(model: nn.Module) -> nn.Module:
    """Gives a random network real batch-norm statistics, so that its activations stay alive."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.uniform_(layer.bias, 0.5, 1.5)
    with torch.no_grad():
        model.train()(torch.from_numpy(samples.photos()))
    return model


class Residual(nn.Module):
    """The attributes are named as in timm's checkpoint."""

    def __init__(self, cin: int, cout: int):
        super().__init__()
        stride = cout // cin
        self.conv1, self.bn1 = normalized(cin, cout, 3, stride)
        self.conv2, self.bn2 = normalized(cout, cout, 3)
        self.downsample = nn.Sequential(*(normalized(cin, cout, 1, stride) if stride > 1 else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18() -> nn.Module:
    layers = stem()
    for i, (cin, cout) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{i}"] = nn.Sequential(Residual(cin, cout), Residual(cout, cout))
    model = nn.Sequential(OrderedDict(layers | head(512)))
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model


def resnet50() -> nn.Module:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return FirstOutput(model, ["pixel_values"])


def mobilenetv2() -> nn.Module:
    config = transformers.MobileNetV2Config(num_labels=CLASSES, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config)
    return settled(FirstOutput(model, ["pixel_values"]))


class Dense(nn.Module):
    def __init__(self, cin: int):
        super().__init__()
        self.grow = nn.Sequential(*preactivated(cin, 128, 1), *preactivated(128, 32, 3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x, self.grow(x)], 1)


def densenet121() -> nn.Module:
    layers, width = list(stem().values()), 64
    for count in (6, 12, 24, 16):
        layers += [Dense(width + 32 * i) for i in range(count)]
        width += 32 * count
        if count != 16:
            layers += [*preactivated(width, width // 2, 1), nn.AvgPool2d(2)]
            width //= 2
    return settled(nn.Sequential(*layers, nn.BatchNorm2d(width), nn.ReLU(), *head(width).values()))


class GroupedBottleneck(nn.Module):
    def __init__(self, cin: int, middle: int, cout: int, stride: int, groups: int):
        super().__init__()
        self.body = nn.Sequential(
            *normalized(cin, middle, 1),
            nn.ReLU(),
            *normalized(middle, middle, 3, stride, groups),
            nn.ReLU(),
            *normalized(middle, cout, 1),
        )
        self.shortcut = nn.Sequential(*(normalized(cin, cout, 1, stride) if cin != cout else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def resnext26() -> nn.Module:
    """ResNeXt-26 32x4d: groups of 4 to 32 channels."""
    layers, width = list(stem().values()), 64
    for middle, stride in [(128, 1), (256, 2), (512, 2), (1024, 2)]:
        for block_stride in (stride, 1):
            layers.append(GroupedBottleneck(width, middle, 2 * middle, block_stride, 32))
            width = 2 * middle
    return settled(nn.Sequential(*layers, *head(width).values()))


def regnetx() -> nn.Module:
    """RegNetX-200MF: groups of 8 channels, and widths of 24, 56 and 152."""
    layers, width = [*normalized(3, 32, 3, 2), nn.ReLU()], 32
    for cout, depth in [(24, 1), (56, 1), (152, 4), (368, 7)]:
        for block in range(depth):
            layers.append(GroupedBottleneck(width, cout, cout, 1 if block else 2, cout // 8))
            width = cout
    return settled(nn.Sequential(*layers, *head(width).values()))


class SqueezeExcite(nn.Module):
    def __init__(self, width: int, narrow: int):
        super().__init__()
        squeeze = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, narrow, 1), nn.SiLU()]
        self.gate = nn.Sequential(*squeeze, nn.Conv2d(narrow, width, 1), nn.Sigmoid())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.gate(x)


class InvertedResidual(nn.Module):
    def __init__(self, cin: int, cout: int, size: int, stride: int, expansion: int):
        super().__init__()
        wide = cin * expansion
        self.body = nn.Sequential(
            *([*normalized(cin, wide, 1), nn.SiLU()] if expansion > 1 else []),
            *normalized(wide, wide, size, stride, wide),
            nn.SiLU(),
            SqueezeExcite(wide, cin // 4),
            *normalized(wide, cout, 1),
        )
        self.has_shortcut = stride == 1 and cin == cout

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + x if self.has_shortcut else self.body(x)


def efficientnet() -> nn.Module:
    """EfficientNet-B0: 5x5 depthwise convolutions, squeeze-and-excite and SiLU."""
    layers = [*normalized(3, 32, 3, 2), nn.SiLU(), InvertedResidual(32, 16, 3, 1, 1)]
    width = 16
    stages = [(24, 3, 2, 2), (40, 5, 2, 2), (80, 3, 2, 3), (112, 5, 1, 3), (192, 5, 2, 4)]
    for cout, size, stride, depth in [*stages, (320, 3, 1, 1)]:
        for block in range(depth):
            layers.append(InvertedResidual(width, cout, size, 1 if block else stride, 6))
            width = cout
    layers += [*normalized(width, 1280, 1), nn.SiLU()]
    return settled(nn.Sequential(*layers, *head(1280).values()))


class ShuffleUnit(nn.Module):
    def __init__(self, cin: int, cout: int):
        super().__init__()
        self.downsamples, half = cin != cout, cout // 2
        self.left = nn.Sequential()
        if self.downsamples:
            self.left.extend([*normalized(cin, cin, 3, 2, cin), *normalized(cin, half, 1)])
            self.left.append(nn.ReLU())
        self.right = nn.Sequential(
            *normalized(cin if self.downsamples else half, half, 1),
            nn.ReLU(),
            *normalized(half, half, 3, 2 if self.downsamples else 1, half),
            *normalized(half, half, 1),
            nn.ReLU(),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        left, right = (x, x) if self.downsamples else x.chunk(2, 1)
        joined = torch.cat([self.left(left), self.right(right)], 1)
        batch, channels, height, width = joined.shape
        halves = joined.view(batch, 2, channels // 2, height, width)
        return halves.transpose(1, 2).reshape(batch, channels, height, width)


def shufflenetv2() -> nn.Module:
    """ShuffleNetV2 1.0x: branches of 58, 116 and 232 channels, shuffled after each unit."""
    layers, width = [*normalized(3, 24, 3, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 24
    for cout, depth in [(116, 4), (232, 8), (464, 4)]:
        for _ in range(depth):
            layers.append(ShuffleUnit(width, cout))
            width = cout
    layers += [*normalized(width, 1024, 1), nn.ReLU()]
    return settled(nn.Sequential(*layers, *head(1024).values()))


def vit() -> nn.Module:
    """ViT-Tiny: 197 tokens of 192 channels."""
    config = transformers.ViTConfig(
        hidden_size=192,
        num_attention_heads=3,
        intermediate_size=768,
        num_labels=CLASSES,
        attn_implementation="eager",
    )
    return FirstOutput(transformers.ViTForImageClassification(config), ["pixel_values"])
