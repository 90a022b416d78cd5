"""How images are resized and normalized. Nothing is guessed: a wrong guess would go unnoticed."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qnn._support.errors import QnnError
from qnn._support.text_files import Config
from qnn._tools.samples.preparation import Preparation

_BILINEAR = 2  # in Pillow's numbering, which the configurations use too
_LARGEST_SIDE = 1 << 14
_LEAST_UNCROPPED = 384  # from this size on, processors with a crop_pct squash the whole image
# Whether each is taken if the file does not say.
_STEPS = {
    "resize": True,
    "center_crop": False,
    "rescale": True,
    "normalize": True,
    "flip_channel_order": False,
}


@dataclass(frozen=True)
class Recipe:
    resize: tuple[int, ...] = ()  # the shorter side, or the height and the width
    longest_side: int | None = None
    resample: int = _BILINEAR
    crop: tuple[int, ...] = ()
    rescale: float = 1 / 255
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False

    @property
    def normalizes(self) -> bool:
        return bool(self.mean and self.std)


def find_recipe(preparation: Preparation) -> Recipe:
    """The options, and for those that are not given, what preprocessor_config.json says."""
    path = preparation.find("preprocessor_config.json")
    recipe = _with(_configured(path) if path else Recipe(), preparation.options)
    is_rescaled = recipe.rescale < 1 and "rescale" not in preparation.options
    if is_rescaled and max((*recipe.mean, *recipe.std, 0)) > 1:
        raise QnnError(
            "mean and std apply to pixels from 0 to 1, but one is above 1; "
            "for pixels from 0 to 255, give rescale=1 (--rescale 1)"
        )
    return recipe


def _with(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    changes: dict[str, Any] = {}
    for name in settings.keys() & {"resize", "crop"}:
        sides = _numbers(name, settings[name], (1, 2))
        if not all(side.is_integer() and 0 < side <= _LARGEST_SIDE for side in sides):
            raise QnnError(f"{name} must be from 1 to {_LARGEST_SIDE} pixels, got {settings[name]}")
        changes[name] = tuple(map(int, sides))
    for name in settings.keys() & {"mean", "std"}:
        changes[name] = _numbers(name, settings[name], (1, 3, 4))
    if "rescale" in settings:
        (changes["rescale"],) = _numbers("rescale", settings["rescale"], (1,))
    if "bgr" in settings:
        changes["bgr"] = bool(settings["bgr"])
    recipe = dataclasses.replace(recipe, **changes)
    if min((*recipe.std, recipe.rescale)) <= 0:
        raise QnnError("std and rescale must be positive")
    return recipe


def _numbers(name: str, value: object, counts: tuple[int, ...]) -> tuple[float, ...]:
    try:
        numbers = np.asarray(value, np.float64).reshape(-1)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.size not in counts or not np.isfinite(numbers).all():
        wanted = "a number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
        raise QnnError(f"{name} must be {wanted}, got {value!r}")
    return tuple(numbers.tolist())


def _configured(path: Path) -> Recipe:
    file = Config.read(path)
    on = {step: file.flag(f"do_{step}", default) for step, default in _STEPS.items()}
    config = file.values
    try:
        settings = _geometry(config, on["resize"], on["center_crop"])
        settings["rescale"] = config.get("rescale_factor", 1 / 255) if on["rescale"] else 1
        settings["bgr"] = on["flip_channel_order"]
        if on["normalize"]:
            settings |= {k: config[f"image_{k}"] for k in ("mean", "std") if f"image_{k}" in config}
        else:
            settings |= {"mean": 0, "std": 1}
        for step in ("pad_size", "rescale_offset", "include_top", "keep_aspect_ratio"):
            if config.get(step):
                raise QnnError(f"qnn does not apply its {step}; give preprocessed arrays")
        longest = config["size"].get("longest_edge") if isinstance(config.get("size"), dict) else 0
        resample = config.get("resample", _BILINEAR)
        if resample not in range(6):
            raise QnnError(f"resample must be from 0 to 5, got {resample!r}")
        return _with(Recipe(longest_side=int(longest or 0) or None, resample=resample), settings)
    except QnnError as error:
        raise QnnError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, ArithmeticError):
        raise QnnError(
            f"{path} states its sizes in a form that qnn does not know; give preprocessed arrays"
        ) from None


def _geometry(config: Mapping[str, Any], resizes: bool, crops: bool) -> dict[str, Any]:
    settings = {}
    if crops:
        settings["crop"] = _sides(config["crop_size"])
    if not resizes or "size" not in config:
        return settings
    size = _sides(config["size"])
    if len(size) == 1 and config.get("crop_pct"):
        if size[0] >= _LEAST_UNCROPPED:
            return {"resize": size * 2}
        return {"resize": int(size[0] / config["crop_pct"]), "crop": size}
    # Older files give one number: the shorter side if the image is cropped later, else both.
    kind = str(config.get("image_processor_type") or config.get("feature_extractor_type"))
    keeps_ratio = "max_size" in config or (settings and not kind.startswith(("DeiT", "Beit")))
    is_square = not isinstance(config["size"], dict) and len(size) == 1 and not keeps_ratio
    return settings | {"resize": size * 2 if is_square else size}


def _sides(size: Any) -> list[int]:
    if isinstance(size, dict):
        return [size["height"], size["width"]] if size.get("height") else [size["shortest_edge"]]
    return size if isinstance(size, list) else [size]
