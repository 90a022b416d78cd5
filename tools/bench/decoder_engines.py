"""The engines that run language models, each in a process of its own."""

import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MODELS = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
TITLES = {"qnn": "qnn", "genai": "ONNX Runtime GenAI", "llama": "llama.cpp"}
DISTRIBUTIONS = ["onnxruntime-genai", "llama-cpp-python"]
STEPS = 32

Logits = NDArray[np.float32]
# Appends tokens, and returns the last one's logits.
Feed = Callable[[list[int]], Logits]
# Empties the cache.
Start = Callable[[], Feed]


def _qnn(stem: Path, threads: int, context: int) -> Start:
    import qnn

    model = qnn.LanguageModel(stem, threads=threads, context=context)
    return lambda: model.sequence().feed


def _genai(stem: Path, threads: int, context: int) -> Start:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    config = genai.Config(str(stem))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=context)

    def start() -> Feed:
        generator = genai.Generator(model, settings)

        def feed(tokens: list[int]) -> Logits:
            generator.append_tokens(np.array(tokens, np.int32))
            return np.asarray(generator.get_logits()[0, -1])

        return feed

    return start


def _llama(stem: Path, threads: int, context: int) -> Start:
    import llama_cpp

    model = llama_cpp.Llama(
        str(stem) if stem.suffix == ".gguf" else f"{stem}-Q4_0.gguf",
        n_ctx=context,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=True,
        verbose=False,
    )

    def feed(tokens: list[int]) -> Logits:
        model.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return np.ctypeslib.as_array(logits, (model.n_vocab(),))

    return lambda: model.reset() or feed


@dataclass(frozen=True)
class Turn:
    """A prompt read into an empty cache, then `STEPS` tokens one by one. Rates are in tokens/s."""

    prompt: float
    decoding: float
    resident_mb: float
    logits: Logits


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def _serve(name: str, stem: Path, threads: int, tokens: list[int], pipe: Connection) -> None:
    before, begin = _resident_mb(), time.perf_counter()
    start = {"qnn": _qnn, "genai": _genai, "llama": _llama}[name](stem, threads, len(tokens) + 8)
    start()(tokens[:8])
    pipe.send(time.perf_counter() - begin)
    while pipe.recv():
        feed, times, logits = start(), [], []
        for part in (tokens[:-STEPS], *([token] for token in tokens[-STEPS:])):
            begin = time.perf_counter()
            result = feed(part)
            times.append(time.perf_counter() - begin)
            logits.append(np.array(result, np.float32))
        rates = (len(tokens) - STEPS) / times[0], 1 / statistics.median(times[1:])
        time.sleep(0.2)  # lets spinning workers fall asleep before the next engine's turn
        pipe.send(Turn(*rates, _resident_mb() - before, np.stack(logits)))
        del feed


class Engine:
    """`first_token` is the time in seconds from loading the model to a short prompt's logits."""

    def __init__(self, name: str, stem: Path, threads: int, tokens: list[int]) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(name, stem, threads, tokens, theirs))
        self._process.start()
        theirs.close()
        self.first_token: float = self._pipe.recv()

    def take_turn(self) -> Turn:
        self._pipe.send(True)
        turn: Turn = self._pipe.recv()
        return turn

    def close(self) -> None:
        self._pipe.send(False)
        self._process.join()
