"""A folder's chat template, which writes a conversation as the model was trained to read it."""

import datetime
import functools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from qnn._api.language.folder import Folder
from qnn._support.errors import QnnError
from qnn._support.text_files import read_text

try:
    import jinja2.ext
    import jinja2.meta
    import jinja2.sandbox
except ImportError as error:
    raise QnnError(
        f"text needs the package {error.name}; install it with: pip install 'qnn-mlir[text]'"
    ) from None

Messages = Sequence[Mapping[str, Any]]

# Marks the assistant's words for training, and leaves the text as it is.
_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


class Template:
    """`source` is a text, or a list of named ones. It is not looked at before it is needed."""

    def __init__(self, path: Path, source: Any) -> None:
        self._path, self._source = path, source

    def render(self, messages: Messages, special_tokens: Mapping[str, Any]) -> str:
        template = self._compiled
        try:
            return template.render(messages=messages, add_generation_prompt=True, **special_tokens)
        except Exception as error:  # a template can raise anything
            raise QnnError(
                f"the chat template in {self._path} fails on these messages: {error}"
            ) from None

    @functools.cached_property
    def _compiled(self) -> jinja2.Template:
        # A template is code from a download, so it runs in a sandbox.
        jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols]
        )
        jinja.filters["tojson"] = lambda x, **how: json.dumps(x, **{"ensure_ascii": False, **how})
        jinja.globals["raise_exception"] = _refuse
        jinja.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
        source = _GENERATION_TAG.sub(
            lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], self._text()
        )
        try:
            # Any text is a valid template, even the error page of a failed download.
            if "messages" not in jinja2.meta.find_undeclared_variables(jinja.parse(source)):
                raise self._damaged("it leaves the messages out")
            return jinja.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise self._damaged(f"line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise self._damaged("it is nested too deeply") from None

    def _text(self) -> str:
        source = self._source
        if isinstance(source, list):
            named = (x for x in source if isinstance(x, dict) and x.get("name") == "default")
            source = next(named, {}).get("template")
        if not isinstance(source, str):
            raise self._damaged("it is no text, nor a list with one named 'default'")
        return source

    def _damaged(self, cause: str) -> QnnError:
        return QnnError(
            f"the chat template in {self._path} is damaged ({cause}); download it again, "
            "or do without it: chat=False (--raw)"
        )


def find_template(folder: Folder) -> Template | None:
    if path := folder.find("chat_template.jinja"):
        return Template(path, read_text(path))
    for name in ("chat_template.json", "tokenizer_config.json"):
        if source := folder.config(name).values.get("chat_template"):
            return Template(folder.path / name, source)
    return None


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
