"""`qnn.compile`."""

from collections.abc import Iterable, Mapping, Sequence

from qnn._api.model import Model
from qnn._compiler import driver, targets
from qnn._compiler.driver import Options
from qnn._compiler.origin import Origin
from qnn._compiler.snapshot import Snapshot
from qnn._compiler.specialize import Needs, Recipe
from qnn._frontends.formats import Source, is_module
from qnn._frontends.overrides import Overrides
from qnn._runtime.artifact import Description
from qnn._runtime.file_format import is_compiled_file
from qnn._support import host
from qnn._support.errors import NeedsSpecialization, QnnError
from qnn._support.shapes import check_shapes


def compile(
    source: Source,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    target: str = "host",
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
    *,
    signature: str | None = None,
) -> Model:
    """Compile a model to native code, or fetch that code from the cache on disk.

    Args:
        source: The path of an .onnx, .tflite, MXNet *-symbol.json or .mlir file, the bytes of a
            model, an `onnx.ModelProto`, or a module in the qnn dialect.
        shapes: Pins the shapes of inputs. A dimension given as None stays open.
        target: "host", "generic", or the name of a target such as "avx2" or "neon-dot".
        threads: How many threads a call uses; by default, the cores this process may use.
        outputs: Names of tensors at which to cut the graph.
        signature: Which of a TFLite model's signatures to compile; by default, its first.

    Raises:
        QnnError: The model or an option is invalid or unsupported.
    """
    return compile_model(source, shapes, target, threads, outputs, signature=signature, apart=True)


def compile_model(
    source: Source,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    target: str = "host",
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
    *,
    signature: str | None = None,
    portable: bool = False,
    tuning: Mapping[str, Sequence[int]] | None = None,
    cache: bool = True,
    apart: bool = False,
    overrides: Overrides | None = None,
    last_of: str | None = None,
    repeatable: bool = False,
) -> Model:
    """`compile`, with more options for qnn's own use. `tuning` replaces the stored records."""
    host.thread_count(threads)
    origin = Origin(source)
    if origin.path and is_compiled_file(origin.path):
        raise QnnError(f"{origin.source} is a compiled model; open it with qnn.load")
    options = Options(
        check_shapes(shapes),
        targets.check_name(target),
        _check_outputs(outputs),
        overrides=overrides or Overrides(),
        signature=signature,
        last_of=last_of,
        repeatable=repeatable,
        portable=portable,
        tuning=tuning,
        cache=cache,
        apart=apart,
    )
    try:
        artifact, digests = driver.obtain(origin, options)
    except NeedsSpecialization as need:
        if not need.inputs and not any(spec.is_container for spec in need.outputs):
            raise
        return Model(None, Recipe(Snapshot(origin), options, Needs.of(need, options)), threads)
    recipe = None
    description = artifact.description
    may_vary = description.overridable or description.has_assumptions or _shares_names(description)
    if may_vary and not is_module(source):
        if digests is None:
            raise driver.rewritten(origin)
        recipe = Recipe(Snapshot(origin, digests), options, None)
    return Model(artifact, recipe, threads, list(origin.files(digests or [origin.name]).values()))


def _shares_names(description: Description) -> bool:
    """Whether two sizes of the inputs have one name, and so are assumed to be equal."""
    specs = [port.spec(description.symbols) for port in description.inputs]
    names = [size for spec in specs for size in spec.shape or () if isinstance(size, str)]
    return len(set(names)) < len(names)


def _check_outputs(outputs: object) -> tuple[str, ...] | None:
    if outputs is None:
        return None
    if isinstance(outputs, str):
        return (outputs,)
    names = tuple(outputs) if isinstance(outputs, Iterable) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise QnnError(f"outputs must be a list of tensor names, not {outputs!r}")
    return names
