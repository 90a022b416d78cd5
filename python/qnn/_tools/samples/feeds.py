"""Matches a sample's arrays with a model's inputs, and checks them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from qnn._support.errors import QnnError, TensorSpec

T = TypeVar("T")
Feeds = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Sample:
    label: str  # says where it came from, for messages
    feeds: Feeds


class Interface:
    """The inputs that a sample must give, and the further names that it may."""

    def __init__(self, inputs: Sequence[TensorSpec], optional: Collection[str]) -> None:
        refuse_sequences(inputs)
        self.specs = {spec.name: spec for spec in inputs}
        self.required = [name for name in self.specs if name not in optional]
        self.names = dict.fromkeys([*self.specs, *optional]).keys()

    def by_name(self, entries: Mapping[Any, T], label: str) -> dict[str, T]:
        """The entries that the model reads. Others, such as labels, are ignored."""
        unnamed = [f"arr_{index}" for index in range(len(entries))]  # as numpy.savez numbers them
        if entries and set(entries) == set(unnamed) and self.names.isdisjoint(unnamed):
            return self.by_position([entries[name] for name in unnamed], label)
        for name in self.required:
            if name not in entries:
                raise QnnError(
                    f"{label} lacks the model's input {name!r}; it has {list(entries)}, "
                    "so name its arrays after the inputs"
                )
        return {name: entries[name] for name in self.names if name in entries}

    def by_position(self, entries: Sequence[T], label: str) -> dict[str, T]:
        """Entries in the order of the inputs. Further ones, such as labels, are ignored."""
        names = list(self.specs) if len(entries) >= len(self.specs) else self.required
        if len(entries) < len(names):
            raise QnnError(
                f"{label} must name its arrays, or give one for each of the inputs {names}"
            )
        return dict(zip(names, entries, strict=False))


def refuse_sequences(inputs: Sequence[TensorSpec]) -> None:
    for spec in inputs:
        if spec.is_sequence:
            raise QnnError(
                f"input {spec.name!r} is a sequence, which samples cannot hold; "
                "give it a list of arrays in Python, with qnn.compile and model.run"
            )


def as_array(value: Any, name: str, label: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise QnnError(f"{label} has no array for input {name!r}: {error}") from None
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise QnnError(f"{label} has {array.dtype} values for input {name!r}, not real numbers")
    return array


def converted(value: NDArray[Any], spec: TensorSpec, label: str) -> NDArray[Any]:
    array = as_array(value, spec.name, label)
    with np.errstate(all="ignore"):
        result = array.astype(spec.dtype, order="C", copy=False)
    if "float" not in spec.dtype.name and not np.array_equal(result, array):
        raise QnnError(f"{label} has values in input {spec.name!r} that are not {spec.dtype}")
    return result


def check_measurable(feeds: Feeds, specs: Mapping[str, TensorSpec], label: str) -> None:
    """Refuse what a model would run on, but what would spoil any statistic."""
    for name, array in feeds.items():
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise QnnError(f"{label} has NaN in input {name!r}; repair or remove it")
        # Zeros and ones are a mask.
        if array.dtype == np.uint8 and specs[name].dtype.kind == "f" and array.max(initial=0) > 1:
            raise raw_pixels_error(specs[name], label)
    if feeds and not any(array.size for array in feeds.values()):
        raise QnnError(f"{label} is empty; remove it")


def raw_pixels_error(spec: TensorSpec, label: str) -> QnnError:
    return QnnError(
        f"{label} has raw uint8 pixels for the {spec.dtype} input {spec.name!r}; give the mean "
        "and std that the model was trained with (--mean, --std), or preprocess the samples as in "
        "production; if the model does take 0 to 255, convert them with astype('float32')"
    )


def fits(shape: tuple[int, ...], spec: TensorSpec) -> bool:
    if spec.shape is None:
        return True
    return len(shape) == len(spec.shape) and all(
        size == dim or not isinstance(dim, int) for size, dim in zip(shape, spec.shape, strict=True)
    )


def shape_error(shape: tuple[int, ...], spec: TensorSpec, label: str, advice: str = "") -> QnnError:
    wanted = ", ".join("?" if dim is None else str(dim) for dim in spec.shape or ())
    return QnnError(
        f"{label} has shape {list(shape)} for input {spec.name!r}, "
        f"but the model takes [{wanted}]{advice}"
    )
