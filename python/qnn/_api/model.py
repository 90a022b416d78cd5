"""`qnn.Model` and `qnn.load`."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qnn import _call
from qnn._api.stream import Stream, Streamed
from qnn._runtime import file_format
from qnn._runtime.artifact import Artifact
from qnn._runtime.feeds import Array
from qnn._runtime.program import Program
from qnn._runtime.target import Target
from qnn._support import containers, host
from qnn._support.errors import QnnError, TensorSpec, UnmetAssumption
from qnn._support.files import check_path, write_atomically
from qnn._support.suffixes import check_output, compiled_suffix
from qnn._support.text import printable

if TYPE_CHECKING:
    from qnn._compiler.specialize import Recipe, Specializer


class Model:
    """A compiled model, from `qnn.compile` or `qnn.load`.

    Any number of threads may call it at once. It works after `fork`, and it pickles.

    Attributes:
        inputs: The name, dtype and shape of each input. An open dimension shows as its name.
        outputs: Likewise for each output.
        target: The name of the target that the code is for.
        threads: How many threads a call uses.
    """

    __module__ = "qnn"

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    target: str
    threads: int

    def __init__(
        self,
        artifact: Artifact | None,
        recipe: "Recipe | None",
        threads: int | None,
        source_files: Sequence[Path] = (),
    ) -> None:
        self._artifact = artifact
        self._recipe = recipe
        self._source_files = source_files
        self._requested_threads = threads
        self.threads = host.thread_count(threads)
        self._target: Target
        if artifact is not None:
            description = artifact.description
            self.inputs = tuple(port.spec(description.symbols) for port in description.inputs)
            self.outputs = tuple(port.spec(description.symbols) for port in description.outputs)
            self._target = description.target
            self._overridable = frozenset(description.overridable)
            self._metadata = description.metadata
        elif recipe is not None and recipe.needs is not None:
            self.inputs, self.outputs = recipe.needs.inputs, recipe.needs.outputs
            self._target = recipe.needs.target
            self._overridable = frozenset(recipe.needs.overridable)
            self._metadata = recipe.needs.metadata
        self.target = self._target.name

        self._program: Program | None = None
        self._specializer: Specializer | None = None
        if self._target.obstacle() is None:
            # All variants share one thread pool and one set of arenas.
            load_program = functools.partial(Program, executor=_call.executor(self.threads))
            if artifact is not None:
                self._program = load_program(artifact)
            if recipe is not None:
                self._specializer = recipe.specializer(
                    self.inputs, self._overridable, artifact, load_program
                )

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """Compute the outputs, as new arrays in the graph's order.

        Args:
            feeds: A value for each input: a numpy array, anything with DLPack or the array
                interface, or nested lists. It is converted if that loses nothing.

        Raises:
            QnnError: A feed is missing, unknown or of the wrong type or shape, or holds a value
                that the model cannot take, such as an index out of range.
        """
        program = self._program
        arguments = feeds
        if program is None or self._overridable:
            program, arguments = self._select(feeds)
        try:
            results = program.run(arguments)
            if program is self._program:
                return results
        except UnmetAssumption as unmet:
            program, arguments = self._select_pinned(feeds, unmet)
            results = program.run(arguments)
        # An MXNet model without input shapes may not know its outputs beforehand.
        return containers.gather(self.outputs, results) if self.outputs else results

    def stream(self, pairs: Mapping[str, str] | None = None) -> Stream:
        """Start a stream, which carries state from each call to the next.

        Args:
            pairs: For each input that is state, the output that gives its next value. By default,
                past* inputs are paired with present* outputs. Variables are always state.
        """
        self._require_runnable("the model")
        variables = self._artifact.description.variables if self._artifact else []
        model = Streamed(
            self.inputs, self.outputs, variables, self._overridable, self._program, self.run
        )
        return Stream(model, pairs)

    def save(self, path: str | os.PathLike[str], name: str | None = None) -> list[Path]:
        """Write the model in the format that the suffix of `path` names, and list the files.

        Args:
            path: m.qnn for `qnn.load`. For C, libm.so, libm.so.1 or m.o, which get m.h beside them.
            name: The prefix of the C functions; by default, it comes from `path`.
        """
        file = Path(check_path(path, "a compiled model"))
        suffix = compiled_suffix(file)
        check_output(file, suffix, self._source_files)
        if suffix == ".qnn":
            write_atomically(file, file_format.encode(self._whole_artifact("save")))
            return [file]
        from qnn._compiler import export  # only here, so that qnn.load does not load the compiler

        return export.export(self._whole_artifact("export"), file, export.choose_name(file, name))

    def __repr__(self) -> str:
        def names(specs: tuple[TensorSpec, ...]) -> str:
            return printable(", ".join(spec.name for spec in specs))

        return (
            f"<qnn.Model ({names(self.inputs)}) -> ({names(self.outputs)}), "
            f"target={self.target}, threads={self.threads}>"
        )

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Any, ...]]:
        data = b"".join(file_format.encode(self._artifact)) if self._artifact else None
        return _unpickle, (data, self._recipe, self._requested_threads)

    def _select(self, feeds: Mapping[str, Any]) -> tuple[Program, Mapping[str, Any]]:
        """The program that serves `feeds`, and its arguments."""
        overridden = sorted(self._overridable & feeds.keys()) if isinstance(feeds, Mapping) else []
        if self._program is not None and not overridden:
            try:
                self._program.prepare(feeds)
                return self._program, feeds
            except UnmetAssumption as unmet:
                return self._select_pinned(feeds, unmet)
        if self._specializer is not None:
            return self._specializer.select(feeds)
        self._require_runnable("the model")
        raise QnnError(
            f"cannot override the initializer {overridden[0]!r}: it was compiled in as a constant, "
            "and this model does not have its source; use qnn.compile on the original file"
        )

    def _select_pinned(
        self, feeds: Mapping[str, Any], unmet: UnmetAssumption
    ) -> tuple[Program, Mapping[str, Any]]:
        if self._specializer is None:
            raise QnnError(
                f"{unmet}. If the source model allows these sizes, compile it with shapes= "
                "pinning them"
            ) from None
        return self._specializer.select_pinned(feeds, unmet)

    def _require_runnable(self, name: str) -> None:
        if obstacle := self._target.obstacle():
            raise QnnError(
                f"{name} was compiled for the target {self.target}, but {obstacle}; "
                "compile it for the target 'host' on this machine, or for one that all yours run"
            )

    def _whole_artifact(self, verb: str) -> Artifact:
        if self._artifact is not None:
            return self._artifact
        assert self._recipe is not None and self._recipe.needs is not None
        needs = self._recipe.needs
        if any(spec.is_container for spec in (*self.inputs, *self.outputs)):
            remedy = "export it with plain tensors as its inputs and outputs"
        elif needs.value_names:
            names = ", ".join(map(repr, needs.value_names))
            remedy = f"make {names} constant in the model, as shapes= cannot pin values"
        else:
            remedy = "pin its inputs with shapes= (--shape on the command line)"
        raise QnnError(
            f"cannot {verb} a model that is still specialized at each new call: "
            f"{needs.reason}\nTo {verb} it, {remedy}."
        )


def load(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Open a .qnn file. It holds native code, so trust it only as you would a program.

    Raises:
        QnnError: The file is damaged or of a newer format, or this CPU cannot run its code.
    """
    model = load_for_any_cpu(path, threads)
    model._require_runnable(os.fsdecode(path))
    return model


def load_for_any_cpu(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    name = check_path(path, "a compiled model")
    artifact, _ = file_format.read(name)
    return Model(artifact, None, threads)


def _unpickle(data: bytes | None, recipe: "Recipe | None", threads: int | None) -> Model:
    if data is None:
        return Model(None, recipe, threads)
    return Model(file_format.from_bytes(data, "the pickled model"), recipe, threads)
