"""What turns images and text into feeds: the user's options, and the files beside the model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qnn._support.errors import QnnError
from qnn._support.text_files import Config

OPTIONS = ("resize", "crop", "mean", "std", "rescale", "bgr", "preprocessor", "tokenizer")

# With the option that names another.
_FILES = {
    "preprocessor_config.json": "preprocessor",
    "tokenizer.json": "tokenizer",
    "genai_config.json": "",
    "config.json": "",
}


@dataclass(frozen=True)
class Preparation:
    options: Mapping[str, Any] = field(default_factory=dict)
    folders: Sequence[Path] = ()  # where the model's companions may be

    @classmethod
    def of(cls, model: object, settings: Mapping[str, Any]) -> "Preparation":
        """Takes the `OPTIONS` among `settings`."""
        options = {name: settings[name] for name in OPTIONS if settings.get(name) is not None}
        if not isinstance(model, str | os.PathLike):
            return cls(options)
        folder = Path(model).absolute().parent
        # Hugging Face repositories keep their models in onnx/, and the rest above it.
        return cls(options, [folder, folder.parent] if folder.name == "onnx" else [folder])

    def also_in(self, data: object) -> "Preparation":
        """A folder of samples may hold the model's companions too."""
        if isinstance(data, str | os.PathLike) and os.path.isdir(data):
            return Preparation(self.options, [*self.folders, Path(data)])
        return self

    def find(self, name: str) -> Path | None:
        """The file that an option names for `name`, or else the one beside the model."""
        option = _FILES[name]
        if option not in self.options:
            return next((f / name for f in self.folders if (f / name).is_file()), None)
        given = self.options[option]
        if not isinstance(given, str | os.PathLike):
            raise QnnError(f"{option} must be the path of a {name}, got {type(given).__name__}")
        return Path(given) / name if Path(given).is_dir() else Path(given)

    def config(self, name: str) -> Config:
        """Empty if there is no such file beside the model."""
        return Config.read(self.find(name))

    def files(self) -> list[Path]:
        """Those that may be read, which no output may replace."""
        return list(filter(None, map(self.find, _FILES)))
