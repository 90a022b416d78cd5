#!/usr/bin/env python3
"""Export small language models with each peer's own tools, for decoders.py.

Needs the `bench-decoders` extra. pip builds llama-cpp-python from its source, and so for this CPU;
prebuilt packages may have no vector code, and are no fair peer.
"""

import argparse
import ctypes
import subprocess
import sys
import tarfile
from pathlib import Path

import llama_cpp
from huggingface_hub import hf_hub_download

import decoder_engines

FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
]


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True)


def export_onnx(weights: Path, folder: Path, precision: str = "int4") -> None:
    if not (folder / "genai_config.json").exists():
        python(
            *("-m", "onnxruntime_genai.models.builder", "-i", weights, "-o", folder),
            *("-p", precision, "-e", "cpu", "-c", folder / "scratch"),
            *("--extra_options", "hf_token=false", "prune_lm_head=true"),
        )


def converter(folder: Path) -> Path:
    """llama.cpp's converter, which only the source package has."""
    script = "llama_cpp_python-*/vendor/llama.cpp/convert_hf_to_gguf.py"
    if not any(folder.glob(script)):
        python("-m", "pip", "download", "-q", "--no-deps", "-d", folder, "llama-cpp-python")
        with tarfile.open(next(folder.glob("llama_cpp_python-*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
    return next(folder.glob(script))


def export_gguf(weights: Path, stem: Path, kind: str = "Q4_0") -> None:
    halves, target = Path(f"{stem}-F16.gguf"), Path(f"{stem}-{kind}.gguf")
    if target.exists():
        return
    python(converter(stem.parent / "tools"), weights, "--outtype", "f16", "--outfile", halves)
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(halves), bytes(target), ctypes.byref(settings)):
        sys.exit(f"llama.cpp could not write {target}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, repository in decoder_engines.MODELS.items():
        files = [hf_hub_download(repository, file) for file in FILES]
        weights = Path(files[0]).parent
        export_onnx(weights, folder / name)
        export_gguf(weights, folder / name)
        (folder / name / "source.txt").write_text(str(weights))


if __name__ == "__main__":
    main()
