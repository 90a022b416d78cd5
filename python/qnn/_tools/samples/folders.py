"""Finds the samples in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from qnn._support.errors import QnnError

ARRAY_SUFFIXES = (".npy", ".npz")
IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
)
TEXT_SUFFIXES = (".txt", ".md", ".raw", ".rst", ".jsonl")


def is_path(item: object) -> bool:
    """A string may also be a sentence. One word counts as a path, so that a typo is reported."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    has_suffix = item.lower().endswith(ARRAY_SUFFIXES + IMAGE_SUFFIXES + TEXT_SUFFIXES)
    return has_suffix or os.path.exists(item) or bool(re.fullmatch("[!-~]+", item))


def files_named(data: object) -> list[Path]:
    """The files that a path, or a list of paths, stands for."""
    if isinstance(data, str | os.PathLike):
        return data_files(Path(data))
    items = data if isinstance(data, list | tuple) else ()
    return [file for item in items if is_path(item) for file in data_files(Path(item))]


def data_files(path: Path) -> list[Path]:
    """A folder's arrays, or else its images, or else its texts, with 2 before 10."""
    if not os.path.isdir(path):
        return [path]
    try:
        files = _of_kind(_entries(path), ARRAY_SUFFIXES)
        everything = [] if files else list(_walk(path))
    except OSError as error:
        raise QnnError(f"cannot read {error.filename}: {error.strerror}") from None
    for suffixes in (ARRAY_SUFFIXES, IMAGE_SUFFIXES, TEXT_SUFFIXES):
        files = files or _of_kind(everything, suffixes)
    if not files:
        raise QnnError(
            f"there are no samples in {path}: it holds no .npy, .npz, image or text files"
        )
    return files


def _of_kind(paths: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]


def _entries(folder: Path) -> list[Path]:
    def order(path: Path) -> tuple[list[str | int], str]:
        parts = re.split("([0-9]+)", path.name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=order)


def _walk(top: Path) -> Iterator[Path]:
    pending, seen = [top], set()
    while pending:
        path = pending.pop()
        if not path.is_dir():
            yield path
        elif (real := os.path.realpath(path)) not in seen:  # links may form a loop
            seen.add(real)
            pending += reversed(_entries(path))
