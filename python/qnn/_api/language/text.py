"""From a prompt or a conversation to tokens, and from tokens to text."""

from collections.abc import Iterable, Iterator, Sequence

from qnn._api.language.folder import Folder
from qnn._api.language.template import Messages, find_template
from qnn._support.errors import QnnError
from qnn._support.tokenizer import Tokenizer


class Text:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        path = folder.path / "tokenizer.json"
        if not folder.find(path.name):
            raise QnnError(f"{path} is missing; download it from the model's repository")
        self._tokenizer = Tokenizer(path)
        self._special = {
            key: token.get("content") if isinstance(token, dict) else token
            for name in ("special_tokens_map.json", "tokenizer_config.json")
            for key, token in folder.config(name).values.items()
            if key.endswith("_token") and isinstance(token, str | dict)
        }
        self._template = find_template(folder)
        last = self._tokenizer.token(str(self._special.get("eos_token")))
        self.end_tokens = folder.end_tokens | ({last} - {None})

    @property
    def has_template(self) -> bool:
        return self._template is not None

    def encode(self, prompt: str | Messages) -> list[int]:
        """A conversation goes through the chat template, which writes its own special tokens."""
        if isinstance(prompt, str):
            return self._tokenizer.encode(_checked(prompt))
        if self._template is None:
            raise QnnError(
                f"{self._folder.path} has no chat template; download its chat_template.jinja or "
                "tokenizer_config.json, or give the prompt as plain text"
            )
        text = self._template.render(prompt, self._special)
        return self._tokenizer.encode(_checked(text), special=False)

    def decode(self, tokens: Iterable[int], after: Sequence[int]) -> Iterator[str]:
        return self._tokenizer.decode(tokens, after)


def _checked(prompt: str) -> str:
    try:
        prompt.encode()
    except UnicodeEncodeError:
        raise QnnError("the prompt is not valid text; give it as UTF-8") from None
    return prompt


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
