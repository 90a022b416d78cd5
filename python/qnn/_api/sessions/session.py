"""`qnn.InferenceSession`, for code that was written for ONNX Runtime."""

import contextlib
import copy
import functools
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from qnn._api.compile import compile_model
from qnn._api.model import Model, load
from qnn._api.sessions import descriptions
from qnn._api.sessions.binding import IOBinding
from qnn._api.sessions.descriptions import ModelMetadata, NodeArg
from qnn._api.sessions.environment import CPU_PROVIDER, Providers, warn_of_other_providers
from qnn._api.sessions.honouring import honour
from qnn._api.sessions.options import RunOptions, SessionOptions
from qnn._api.sessions.profiling import CallLog
from qnn._api.sessions.values import OrtValue
from qnn._frontends.formats import Shapes, Source, initializer_names
from qnn._runtime.feeds import Array, check_names
from qnn._runtime.file_format import is_compiled_file
from qnn._support import host
from qnn._support.errors import QnnError

Names = Sequence[str] | None
Feeds = Mapping[str, Any]

# They choose among ONNX Runtime's own ways to compute the same results.
_KEYWORDS_WITHOUT_EFFECT = ("disabled_optimizers", "enable_fallback", "read_config_from_model")


class InferenceSession:
    """Runs a model through the interface of `onnxruntime.InferenceSession`.

    `shapes`, `target` and `threads` are those of `qnn.compile`.

    Attributes:
        model: The underlying `qnn.Model`.
    """

    __module__ = "qnn"

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: object = None,
        *,
        shapes: Shapes | None = None,
        target: str = "host",
        threads: int | None = None,
        **keywords: object,
    ) -> None:
        for keyword in sorted(keywords.keys() - _KEYWORDS_WITHOUT_EFFECT):
            warnings.warn(f"InferenceSession has no argument {keyword!r}", stacklevel=2)
        warn_of_other_providers(providers)
        # Libraries read these three private attributes of ONNX Runtime's sessions.
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fsdecode(path_or_bytes) if is_path else None
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        self._providers = [CPU_PROVIDER]

        self._log = None
        if getattr(sess_options, "enable_profiling", False):
            self._log = CallLog(sess_options.profile_file_prefix)
        if threads is None:
            threads = max(getattr(sess_options, "intra_op_num_threads", 0) or 0, 0) or None
        with self._logged("session_initialization"):
            if self._model_path is not None and is_compiled_file(self._model_path):
                self.model = _load(self._model_path, sess_options, shapes, target, threads)
            else:
                overrides = honour(sess_options, lambda: initializer_names(path_or_bytes))
                self.model = compile_model(
                    path_or_bytes, shapes, target, threads, apart=True, overrides=overrides
                )
        self._output_names = [output.name for output in self.get_outputs()]

    def run(
        self, output_names: Names, input_feed: Feeds, run_options: RunOptions | None = None
    ) -> list[Array]:
        """The named outputs in the order asked for, or for None all that the model lists."""
        if run_options is None and self._log is None:
            outputs = self.model.run(input_feed)
        else:
            _check_not_terminated(run_options)
            with self._logged("model_run"):
                outputs = self.model.run(input_feed)
            _check_not_terminated(run_options)
        return _pick(self._check_names(output_names) or list(outputs), outputs)

    def run_async(
        self,
        output_names: Names,
        input_feed: Feeds,
        callback: Callable[[list[Array], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error_message)`."""
        names = self._check_names(output_names)
        check_names(input_feed, [x.name for x in self.model.inputs], self.model._overridable)
        feeds = dict(input_feed)

        def call() -> None:
            try:
                outputs, message = self.run(names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception as error:  # which no one else would see
                sys.excepthook(type(error), error, error.__traceback__)

        _background(os.getpid()).submit(call)

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Feeds,
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise QnnError("the binding is not this session's; get one from its io_binding()")
        iobinding._run(functools.partial(self.run, run_options=run_options))

    def get_inputs(self) -> list[NodeArg]:
        return descriptions.inputs(self.model)

    def get_outputs(self) -> list[NodeArg]:
        return descriptions.outputs(self.model)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return descriptions.overridable_initializers(self.model)

    def get_modelmeta(self) -> ModelMetadata:
        return descriptions.model_metadata(self.model)

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider: {} for provider in self._providers}

    def set_providers(
        self, providers: Providers | None = None, provider_options: object = None
    ) -> None:
        warn_of_other_providers(providers)

    def disable_fallback(self) -> None:
        """There is one provider, so nothing falls back."""

    def enable_fallback(self) -> None:
        """There is one provider, so nothing falls back."""

    def get_profiling_start_time_ns(self) -> int:
        return self._log.start_ns if self._log else 0

    def end_profiling(self) -> str:
        """Writes the trace and returns its path, or "" if profiling is off."""
        path = self._log.write() if self._log else ""
        self._log = None
        return path

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._sess_options, SessionOptions):
            return vars(self)
        # ONNX Runtime's options do not pickle.
        return vars(self) | {"_sess_options": SessionOptions()}

    def _check_names(self, output_names: Names) -> Sequence[str]:
        if isinstance(output_names, str):
            raise QnnError(f"output_names must be a list or None; write [{output_names!r}]")
        return output_names or self._output_names

    def _logged(self, name: str) -> contextlib.AbstractContextManager[None]:
        return self._log.event(name) if self._log else contextlib.nullcontext()


def _load(
    path: str, options: object, shapes: Shapes | None, target: str, threads: int | None
) -> Model:
    if shapes or target != "host":
        raise QnnError(f"{path} is compiled, so shapes and target do not apply")
    model = load(path, threads)
    if honour(options, lambda: model._overridable):
        raise QnnError(
            f"{path} is compiled, so its initializers and sizes cannot be replaced; "
            "open the ONNX model instead"
        )
    return model


def _pick(names: Sequence[str], outputs: dict[str, Array]) -> list[Array]:
    try:
        picked = [outputs[name] for name in names]
    except KeyError as error:
        listing = ", ".join(map(repr, outputs))
        raise QnnError(f"unknown output {error}. The model's outputs are: {listing}") from None
    except TypeError:
        raise QnnError(f"output_names must be a list of names or None, not {names!r:.80}") from None
    if len(set(names)) < len(names):  # writing to one result must not change another
        return [copy.deepcopy(x) if names[i] in names[:i] else x for i, x in enumerate(picked)]
    return picked


def _check_not_terminated(options: object) -> None:
    if getattr(options, "terminate", False):
        raise QnnError("the call was ended, because its run options have terminate set")


@functools.cache
def _background(process_id: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(host.cores(), "qnn-run-async")
