"""Options and inputs that several commands share."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import qnn
from qnn._api.model import Model
from qnn._compiler.inputs import cached_inputs
from qnn._frontends.formats import read_source, source_files
from qnn._runtime.file_format import is_compiled_file
from qnn._support.errors import QnnError, TensorSpec
from qnn._support.shapes import Shapes
from qnn._support.suffixes import suffix_of
from qnn._tools.samples import (
    Feeds,
    Preparation,
    Samples,
    data_files,
    made_up_call,
    refuse_sequences,
)

_TARGET = "qnn_exec.target"


def add_model(parser: argparse.ArgumentParser, compiled: bool = False) -> None:
    """Add `args.model`. With `compiled`, the help says that a .qnn file will do."""
    formats = ".onnx, .tflite, *-symbol.json" + (", .mlir or .qnn" if compiled else " or .mlir")
    parser.add_argument("model", metavar="MODEL", type=Path, help=f"a model file: {formats}")


def add_model_and_feeds(parser: argparse.ArgumentParser, compiled: bool = False) -> None:
    """Add the options of a command that compiles a model and calls it."""
    add_model(parser, compiled)
    for add in (add_inputs, add_shape, add_cut, add_target, add_threads):
        add(parser)


def add_shape(parser: argparse.ArgumentParser) -> None:
    """Add `args.shape`; read it with `shapes`."""
    parser.add_argument(
        "--shape",
        metavar="NAME=1x128",
        type=_named_shape,
        action="append",
        default=[],
        help="pin an input's shape; ? leaves a dimension open (repeatable)",
    )


def add_inputs(parser: argparse.ArgumentParser, flag: str = "--inputs") -> None:
    """Add the samples' path, and what turns images and text into feeds."""
    group = parser.add_argument_group("samples")
    add = group.add_argument
    forms = "an .npz, .npy, image or text file, or a folder of them"
    add(flag, metavar="DATA", type=Path, help=forms + " (default: random)" * (flag == "--inputs"))
    add("--resize", metavar="SIZE", type=_numbers, help="of images: the shorter side, or HxW")
    add("--crop", metavar="SIZE", type=_numbers, help="the centre to keep: a side, or HxW")
    add("--rescale", metavar="F", type=positive_float, help="factor for pixels (default: 1/255)")
    add("--mean", metavar="R,G,B", type=_numbers, help="subtracted from the rescaled pixels")
    add("--std", metavar="R,G,B", type=_numbers, help="then divides them")
    add("--bgr", action="store_true", default=None, help="the model takes blue first")
    add("--preprocessor", metavar="FILE", type=Path, help="a preprocessor_config.json for these")
    add("--tokenizer", metavar="FILE", type=Path, help="a tokenizer.json, for text")


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        default="host",
        help="host (default), generic, x86-64, avx2, avx-vnni, avx512-bw, avx512-vnni, "
        "avx512-zen, amx, aarch64, neon-dot or neon-i8mm",
    )


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", metavar="N", type=positive_int, help="default: the cores this process may use"
    )


def add_cut(parser: argparse.ArgumentParser) -> None:
    """Add `args.cut` and `args.signature`: the `outputs` and `signature` of `qnn.compile`."""
    parser.add_argument(
        "--cut",
        metavar="TENSOR",
        action="append",
        help="end the graph at this tensor, which becomes an output (repeatable)",
    )
    parser.add_argument(
        "--signature", metavar="NAME", help="which signature of a TFLite model (default: its first)"
    )


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def positive_float(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")


def shapes(args: argparse.Namespace, feeds: Mapping[str, NDArray[Any]] | None = None) -> Shapes:
    """The shapes of `feeds` and those given with --shape, which take precedence."""
    return {name: array.shape for name, array in (feeds or {}).items()} | dict(args.shape)


def model_files(*models: Path | None) -> Iterator[Path]:
    """The files that the models consist of, which no output may replace."""
    for model in filter(None, models):
        yield from [model] if is_compiled_file(model) else source_files(model)


def files_read(args: argparse.Namespace) -> Iterator[Path]:
    yield from model_files(args.model)
    if args.inputs:
        yield from data_files(args.inputs)
    yield from Preparation.of(args.model, vars(args)).also_in(args.inputs).files()


def is_packed(model: Path) -> bool:
    """Whether it is IR past the fused stage, whose shapes are fixed and whose layers are gone."""
    return (
        suffix_of(model) in (".mlir", ".mlirbc")
        and _TARGET.encode() in read_source(model)[1]  # which saves importing most files twice
        and _TARGET in qnn.import_model(model).operation.attributes
    )


def require_source(model: Path, remedy: str) -> None:
    if is_compiled_file(model):
        raise QnnError(f"{model} is already compiled; {remedy}")
    if is_packed(model):
        raise QnnError(f"{model} is IR past the fused stage; {remedy}")


def read_calls(args: argparse.Namespace) -> Iterator[Feeds]:
    """The feeds of each call that --inputs holds."""
    if is_compiled_file(args.model) or is_packed(args.model):
        model = model_for(args, {})
        inputs, overridable = model.inputs, tuple(model._overridable)
    else:
        inputs, overridable = cached_inputs(args.model, shapes(args), args.cut, args.signature)
    preparation = Preparation.of(args.model, vars(args))
    samples = Samples(args.inputs, inputs, preparation, as_calls=True, overridable=overridable)
    return (sample.feeds for sample in samples)


def random_feeds(
    inputs: Sequence[TensorSpec], pinned: Shapes | None = None, seed: int = 0
) -> Feeds:
    """Seeded feeds for `inputs`. An open dimension is 1 if it comes first, else must be pinned."""
    refuse_sequences(inputs)
    pinned = pinned or {}
    known = {
        dim: size
        for spec in inputs
        for dim, size in zip(spec.shape or (), pinned.get(spec.name, ()), strict=False)
        if isinstance(dim, str) and size is not None
    }
    generator = np.random.default_rng(seed)
    return {
        spec.name: _random_array(generator, _concrete(spec, pinned, known), spec.dtype)
        for spec in inputs
    }


def default_feeds(args: argparse.Namespace, inputs: Sequence[TensorSpec]) -> Feeds:
    """What a command runs without --inputs."""
    return made_up_call(inputs, shapes(args), args.model) or random_feeds(inputs, shapes(args))


def model_and_feeds(args: argparse.Namespace, feeds: Feeds | None = None) -> tuple[Model, Feeds]:
    """The model and one call's feeds: those given, the first of --inputs, or random ones."""
    if feeds is None and args.inputs:
        feeds = next(read_calls(args))
    model = model_for(args, feeds or {})
    return model, default_feeds(args, model.inputs) if feeds is None else feeds


def model_for(args: argparse.Namespace, feeds: Feeds) -> Model:
    """Load `args.model`, or compile it for the shapes of `feeds`."""
    if is_compiled_file(args.model):
        if args.cut or args.signature or args.target != "host":
            raise QnnError(
                f"{args.model} is already compiled, so --target and --cut do not apply, "
                "nor does --signature"
            )
        return qnn.load(args.model, args.threads)
    try:
        return qnn.compile(
            args.model,
            shapes(args, None if is_packed(args.model) else feeds),
            args.target,
            args.threads,
            args.cut,
            signature=args.signature,
        )
    except QnnError:
        if not feeds:
            raise
        # Only inputs can be pinned, and a feed may also override an initializer.
        overridable = cached_inputs(args.model, shapes(args), args.cut, args.signature)[1]
        if feeds.keys().isdisjoint(overridable):
            raise
    return model_for(args, {name: feed for name, feed in feeds.items() if name not in overridable})


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("x", ",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers between commas, got {text!r}") from None


def _named_shape(text: str) -> tuple[str, tuple[int | None, ...]]:
    name, _, shape = text.rpartition("=")
    dims = shape.replace(",", "x").split("x") if shape else []
    if not name or not all(dim == "?" or dim.isdecimal() for dim in dims):
        raise argparse.ArgumentTypeError(f"expected NAME=1x128 or NAME=?x128, got {text!r}")
    return name, tuple(None if dim == "?" else int(dim) for dim in dims)


def _concrete(spec: TensorSpec, pinned: Shapes, known: Mapping[str, int]) -> list[int]:
    advice = f"give --shape {spec.name}=... or --inputs"
    given = pinned.get(spec.name)
    declared = spec.shape if spec.shape is not None else given
    if declared is None:
        raise QnnError(f"the model does not state the shape of input {spec.name!r}; {advice}")
    if given is not None and len(given) != len(declared):
        raise QnnError(f"input {spec.name!r} has {len(declared)} dimensions, not {len(given)}")
    shape = []
    for axis, dim in enumerate(declared):
        size = given[axis] if given else None
        if size is None:
            size = known.get(dim) if isinstance(dim, str) else dim
        if size is None and axis > 0:
            label = f" ({dim})" if dim else ""
            raise QnnError(f"dimension {axis}{label} of input {spec.name!r} is open; {advice}")
        shape.append(1 if size is None else size)
    return shape


def _random_array(
    generator: np.random.Generator, shape: list[int], dtype: np.dtype[Any]
) -> NDArray[Any]:
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        limits = np.iinfo(dtype)
        return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    if dtype.kind == "b" or "int" in dtype.name:
        # Wide integers are token ids, masks or segments, and 0 and 1 are valid for all of them.
        return np.asarray(generator.integers(0, 2, shape)).astype(dtype)
    return np.asarray(generator.standard_normal(shape, np.float32)).astype(dtype)
