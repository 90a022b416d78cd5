"""From a prompt or a conversation to tokens, and from tokens to text."""

import datetime
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from qnn._api.language.folder import Folder
from qnn._support.errors import QnnError
from qnn._support.tokenizer import Tokenizer

try:
    import jinja2.ext
    import jinja2.sandbox
except ImportError as error:
    raise QnnError(
        f"text needs the package {error.name}; install it with: pip install 'qnn-mlir[text]'"
    ) from None

Messages = Sequence[Mapping[str, Any]]

# Marks the assistant's words for training, and leaves the text as it is.
_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


class Text:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        path, content = folder.path / "tokenizer.json", folder.read("tokenizer.json")
        if content is None:
            raise QnnError(f"{path} is missing; download it from the model's repository")
        self._tokenizer = Tokenizer(path, content)
        settings = folder.settings("special_tokens_map.json")
        settings |= folder.settings("tokenizer_config.json")
        self._special = {
            key: token.get("content") if isinstance(token, dict) else token
            for key, token in settings.items()
            if key.endswith("_token") and isinstance(token, str | dict)
        }
        self._template = (
            folder.read("chat_template.jinja")
            or folder.settings("chat_template.json").get("chat_template")
            or settings.get("chat_template")
        )
        last = self._tokenizer.token(str(self._special.get("eos_token")))
        self.end_tokens = folder.end_tokens | ({last} - {None})

    @property
    def has_template(self) -> bool:
        return bool(self._template)

    def encode(self, prompt: str | Messages) -> list[int]:
        """A conversation goes through the chat template, which writes its own special tokens."""
        is_plain = isinstance(prompt, str)
        text = prompt if isinstance(prompt, str) else self._render(prompt)
        try:
            text.encode()
        except UnicodeEncodeError:
            raise QnnError("the prompt is not valid text; give it as UTF-8") from None
        return self._tokenizer.encode(text, special=is_plain)

    def decode(self, tokens: Iterable[int], after: Sequence[int]) -> Iterator[str]:
        return self._tokenizer.decode(tokens, after)

    def _render(self, messages: Messages) -> str:
        if not self._template:
            raise QnnError(
                f"{self._folder.path} has no chat template; download its chat_template.jinja or "
                "tokenizer_config.json, or give the prompt as plain text"
            )
        # A template is code from a download, so it runs in a sandbox.
        jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols]
        )
        jinja.filters["tojson"] = lambda x, **how: json.dumps(x, **{"ensure_ascii": False, **how})
        jinja.globals["raise_exception"] = _refuse
        jinja.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
        try:
            source = self._template
            if isinstance(source, list):
                source = {entry["name"]: entry["template"] for entry in source}["default"]
            source = _GENERATION_TAG.sub(
                lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source
            )
            return jinja.from_string(source).render(
                messages=messages, add_generation_prompt=True, **self._special
            )
        except Exception as error:  # a template can raise anything
            raise QnnError(
                f"the chat template of {self._folder.path} fails on these messages: {error}"
            ) from None


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def until(pieces: Iterable[str], stops: Sequence[str]) -> Iterator[str]:
    """The text before the first of `stops`. What may be the start of one is held back."""
    held = ""
    for piece in pieces:
        held += piece
        if ends := [held.index(stop) for stop in stops if stop in held]:
            held = held[: min(ends)]
            break
        doubtful = (i for i in range(len(held)) if any(s.startswith(held[i:]) for s in stops))
        if safe := next(doubtful, len(held)):
            yield held[:safe]
            held = held[safe:]
    if held:
        yield held
