"""Turns pictures into the arrays that a model takes."""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._support.errors import QnnError, TensorSpec
from qnn._support.extras import optional_module
from qnn._tools.samples.feeds import fits, shape_error
from qnn._tools.samples.image_recipe import Recipe

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MARGIN = 4  # for prepared samples with noise added


def is_picture(value: object) -> bool:
    """Whether it is one of Pillow's images."""
    return hasattr(value, "getbands")


def picture_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The last axes of an array of pixels that make up one picture."""
    has_channels = len(shape) > 2 and (shape[-1] in _MODES or shape[-3] in _MODES)
    return shape[-3:] if has_channels else shape[-2:]


def prepared(source: Any, spec: TensorSpec, recipe: Recipe, label: str) -> NDArray[Any]:
    """One row of the input `spec`, from a file, a Pillow image or an array of pixels."""
    channels, is_planar = _layout(spec, label)
    if spec.dtype != np.uint8 and not (spec.dtype.kind == "f" and recipe.normalizes):
        raise QnnError(
            f"{label} is an image, and qnn does not guess how input {spec.name!r} is normalized; "
            + (
                "give mean and std (--mean, --std), or a preprocessor_config.json (--preprocessor)"
                if spec.dtype.kind == "f"
                else f"give arrays of {spec.dtype}"
            )
        )
    picture = _resized(_decoded(source, _MODES[channels], label), recipe)
    pixels = np.atleast_3d(np.asarray(picture))
    if recipe.bgr and channels > 1:
        pixels = pixels[..., [2, 1, 0, 3][:channels]]
    if spec.dtype != np.uint8:
        if {len(recipe.mean), len(recipe.std)} - {1, channels}:
            raise QnnError(
                f"mean and std must have one value, or one for each of {channels} channels"
            )
        unit = (pixels * recipe.rescale).astype(np.float32)
        pixels = (unit - np.array(recipe.mean, np.float32)) / np.array(recipe.std, np.float32)
    row = pixels.transpose(2, 0, 1) if is_planar else pixels
    dims = spec.shape or ()
    shape = (dims[0] if isinstance(dims[0], int) else 1, *row.shape)[-len(dims) :]
    if not fits(shape, spec):
        advice = "; give resize and crop (--resize, --crop) as in the model's training"
        raise shape_error(shape, spec, label, advice)
    return row


def refuse_unprepared(array: NDArray[Any], recipe: Recipe, label: str) -> None:
    """Only uint8 counts as pixels, so those of another type would go in as they are."""
    brightest = max(1, (255 * recipe.rescale - min(recipe.mean)) / min(recipe.std))
    if array.dtype != np.uint8 and array.max(initial=0) > _MARGIN * brightest:
        raise QnnError(
            f"{label} has {array.dtype} values up to {array.max():g}, but mean and std apply only "
            "to images and uint8 pixels; convert the pixels with astype('uint8')"
        )


def _layout(spec: TensorSpec, label: str) -> tuple[int, bool]:
    """The number of channels, and whether they come before the rows."""
    dims = spec.shape or ()
    if len(dims) in (3, 4):
        for dim, is_planar in ((dims[-3], True), (dims[-1], False)):
            if isinstance(dim, int) and dim in _MODES:
                return dim, is_planar
        if "channel" in str(dims[-3]):  # as Optimum exports them
            return 3, True
    raise QnnError(
        f"{label} is an image, but the shape of input {spec.name!r} does not show where its "
        "channels are; give arrays"
    )


def _pillow(module: str) -> ModuleType:
    return optional_module(f"PIL.{module}", "pillow", "images")


def _decoded(source: Any, mode: str, label: str) -> Any:
    library = _pillow("Image")
    try:
        if isinstance(source, Path):
            with library.open(source) as file:
                source = _pillow("ImageOps").exif_transpose(file)
        elif isinstance(source, np.ndarray):
            if source.ndim == 3 and source.shape[-1] not in _MODES:
                source = source.transpose(1, 2, 0)
            source = library.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)
        if source.mode.startswith(("I", "F")):  # converting would clip them
            raise ValueError("it has more than 8 bits to a channel; give arrays")
        return source.convert(mode)
    except (OSError, ValueError, SyntaxError, library.DecompressionBombError) as error:
        raise QnnError(
            f"cannot read {label}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _resized(picture: Any, recipe: Recipe) -> Any:
    if len(recipe.resize) == 2:
        picture = picture.resize(recipe.resize[::-1], recipe.resample)
    elif recipe.resize:
        shorter, longer = sorted(picture.size)
        side = recipe.resize[0]
        if recipe.longest_side:
            side = max(min(side, round(recipe.longest_side * shorter / longer)), 1)
        picture = picture.resize([side * n // shorter for n in picture.size], recipe.resample)
    if recipe.crop:
        height, width = recipe.crop[0], recipe.crop[-1]
        left, top = (picture.width - width) // 2, (picture.height - height) // 2
        picture = picture.crop((left, top, left + width, top + height))
    return picture
