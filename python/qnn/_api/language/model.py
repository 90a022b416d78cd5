"""`qnn.LanguageModel`."""

import functools
import os
import time
from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Listed
from numbers import Integral
from typing import TYPE_CHECKING, Any

from qnn._api.compile import compile_model
from qnn._api.language.folder import Folder
from qnn._api.language.sampling import Sampler
from qnn._api.language.sequence import Decoder, Sequence
from qnn._frontends.overrides import Overrides
from qnn._support.errors import QnnError

if TYPE_CHECKING:
    from qnn._api.language.text import Text

# Enough of a prompt for its continuation to be spaced rightly.
_SPACING_TOKENS = 8


class Generation(Iterator[str]):
    """The pieces of one answer, each computed when it is asked for.

    Attributes:
        prompt_tokens: The length of the prompt, with its template.
        prompt_seconds: The time that reading it took.
        tokens: The ids of the answer so far.
        tokens_per_second: The speed of the steps after the prompt, or None before the first.
        filled_context: Whether the answer ended because the context was full.
    """

    def __init__(self, prompt_tokens: int) -> None:
        self.prompt_tokens, self.prompt_seconds = prompt_tokens, 0.0
        self.tokens: list[int] = []
        self.tokens_per_second: float | None = None
        self.filled_context = False
        self._pieces: Iterator[str] = iter(())

    def __next__(self) -> str:
        return next(self._pieces)


class LanguageModel:
    """A decoder of text, from a folder as ONNX Runtime GenAI, Optimum or Transformers.js write it.

    Any number of threads may use it at once, each with sequences of its own.

    Args:
        folder: The folder, or one of the .onnx files in it.
        threads: How many threads a step uses; by default, the cores this process may use.
        context: The most tokens that a sequence may have; by default, as many as the model allows.
            Memory is only taken as a sequence grows.

    Raises:
        QnnError: A file is missing or damaged, or the model is no decoder.
    """

    __module__ = "qnn"

    def __init__(
        self, folder: str | os.PathLike[str], threads: int | None = None, context: int | None = None
    ) -> None:
        self._folder = Folder(folder)
        longest = self._folder.context
        if context is not None and not (isinstance(context, Integral) and context > 0):
            raise QnnError(f"context must be a positive number of tokens, not {context!r}")
        if context is not None and longest is not None and context > longest:
            raise QnnError(f"the model has {longest} positions, so context cannot be {context}")
        self.context = longest if context is None else context
        model = compile_model(
            self._folder.model,
            threads=threads,
            apart=True,
            overrides=Overrides(widen_halves=True),
            last_of=self._folder.port("logits"),
        )
        self.threads = model.threads
        self._decoder = Decoder(model, self._folder, self.context)

    def sequence(self) -> Sequence:
        """An empty sequence of tokens."""
        return Sequence(self._decoder)

    def generate(
        self,
        prompt: str | Listed[Mapping[str, Any]],
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Listed[str] = (),
        chat: bool = True,
    ) -> Generation:
        """Iterate over the pieces of the model's answer.

        Sampling options that are None come from the folder. If neither it nor the call asks for
        sampling, or `temperature` is 0, the likeliest token is taken each time.

        Args:
            prompt: A user's message, or a list of messages with a "role" and a "content".
            max_tokens: By default, the answer runs until the model ends it or the context is full.
            seed: Makes sampling repeatable.
            stop: The answer ends before the first of these texts.
            chat: Whether a text goes through the folder's chat template, if there is one.
                Otherwise the model continues it.

        Raises:
            QnnError: An option is invalid, or the prompt is empty or longer than the context.
        """
        from qnn._api.language.text import until

        if max_tokens is not None and not (isinstance(max_tokens, Integral) and max_tokens >= 0):
            raise QnnError(f"max_tokens must be a whole number, 0 or more, not {max_tokens!r}")
        stops: list[Any] = list(stop) if isinstance(stop, list | tuple) else [stop]
        if not all(isinstance(text, str) and text for text in stops):
            raise QnnError(f"stop must be a text or a list of texts, none empty, not {stop!r}")
        sampler = Sampler(
            self._folder.sampling,
            seed,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            repetition_penalty=repetition_penalty,
        )
        if isinstance(prompt, str) and chat and self._text.has_template:
            prompt = [{"role": "user", "content": prompt}] if prompt else []
        ids = self._encode(prompt)
        generation = Generation(len(ids))
        tokens = self._continue(ids, sampler, max_tokens, generation)
        before = ids[-_SPACING_TOKENS:] if isinstance(prompt, str) else []
        generation._pieces = until(self._text.decode(tokens, before), stops)
        return generation

    @functools.cached_property
    def _text(self) -> "Text":
        from qnn._api.language.text import Text  # only text needs the libraries of the extra

        return Text(self._folder)

    def _encode(self, prompt: object) -> list[int]:
        if not isinstance(prompt, str | list | tuple) or not (
            isinstance(prompt, str)
            or all(isinstance(each, Mapping) and "role" in each for each in prompt)
        ):
            raise QnnError(
                "the prompt must be a text, or a list of messages such as "
                f"{{'role': 'user', 'content': 'Hello'}}, not {prompt!r:.80}"
            )
        # A model may start from its opening token alone, but no template from no message.
        ids = self._text.encode(prompt) if prompt or isinstance(prompt, str) else []
        if not ids:
            raise QnnError("the prompt is empty; give the model some text to continue")
        if self.context is not None and len(ids) > self.context:
            raise QnnError(
                f"the prompt has {len(ids)} tokens, and the context holds {self.context}; "
                "shorten it"
            )
        return ids

    def _continue(
        self, ids: list[int], sampler: Sampler, most: int | None, record: Generation
    ) -> Iterator[int]:
        sequence, seen, seconds = self.sequence(), set(ids), 0.0
        while most is None or len(record.tokens) < most:
            if len(sequence) == self.context:
                record.filled_context = True
                return
            start = time.perf_counter()
            token = sampler.choose(sequence.feed(record.tokens[-1:] or ids), seen)
            if record.tokens:
                seconds += time.perf_counter() - start
                record.tokens_per_second = len(record.tokens) / seconds
            else:
                record.prompt_seconds = time.perf_counter() - start
            if token in self._text.end_tokens:
                return
            seen.add(token)
            record.tokens.append(token)
            yield token
