"""Takes MLIR text and modules as models."""

import codecs
import io
import os
import re
import subprocess
from collections.abc import Iterable

from qnn._frontends import graph as g
from qnn._frontends.graph.emit import describe_diagnostics
from qnn._frontends.rebuild import specialize
from qnn._ir import reading
from qnn._ir.metadata import texts_of
from qnn._ir.native import PassManager, ir, opt_path
from qnn._support.errors import QnnError, TensorSpec
from qnn._support.files import MLIR_BYTECODE
from qnn._support.shapes import check_shapes

# MLIR's parser recurses on brackets and on the operators of an affine expression.
MAX_NESTING = 100
MAX_MAP_LENGTH = 20_000
MAX_CALLS = 10_000

_STRINGS_AND_COMMENTS = re.compile(rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\n]*')
_BRACKETS = re.compile(rb"->|>=|<=|[][(){}<>]")
_AFFINE = re.compile(rb"affine_(?:map|set)\s*<[^>]*>[^>]*")


def import_mlir(
    content: bytes | ir.Module, shapes: g.Shapes | None, outputs: Iterable[str] | None
) -> ir.Module:
    module = parse_text(content) if isinstance(content, bytes) else copy_module(content)
    is_changed = shapes or outputs is not None
    if reading.target_of(module) is None:
        _inline_calls(module)
        _convert_upstream_ops(module, shapes)
    elif is_changed:
        raise QnnError("packed IR has its shapes and outputs fixed; start from the qnn stage")
    return specialize(module, shapes, outputs) if is_changed else module


def _inline_calls(module: ir.Module) -> None:
    """MLIR's own inliner leaves alone the ops of dialects that have no interface for it."""
    main = reading.main_function(module).operation
    helpers = {
        op.attributes["sym_name"].value: op.operation
        for op in module.body.operations
        if op.operation.name == "func.func" and op.operation != main
    }
    pending = _calls_in(op for block in main.regions[0] for op in block)
    for _ in range(MAX_CALLS):
        if not pending:
            break
        call = pending.pop()
        name = call.attributes["callee"].value
        if name not in helpers or len(helpers[name].regions[0].blocks) != 1:
            raise QnnError(f"{name!r} is called, so it must be a private function of one block")
        copy = helpers[name].clone(ir.InsertionPoint(call))
        body = copy.regions[0].blocks[0]
        for argument, operand in zip(body.arguments, call.operands, strict=True):
            argument.replace_all_uses_with(operand)
        *ops, end = body.operations
        for op in ops:
            op.move_before(call)
        for result, value in zip(call.results, end.operands, strict=True):
            result.replace_all_uses_with(value)
        pending += _calls_in(ops)
        call.erase()
        copy.erase()
    if pending:
        raise QnnError(f"the IR makes more than {MAX_CALLS:,} calls, or a function calls itself")
    for helper in helpers.values():
        helper.erase()


def _calls_in(ops: Iterable[ir.OpView]) -> list[ir.OpView]:
    return [op for op in ops if op.operation.name == "func.call"]


def _convert_upstream_ops(module: ir.Module, shapes: g.Shapes | None) -> None:
    """Some ops convert only with static sizes, so the pass learns of pinned ones beforehand."""
    with module.context:
        pins = {
            name: ir.DenseI64ArrayAttr.get([-1 if n is None or n >= 2**63 else n for n in shape])
            for name, shape in check_shapes(shapes).items()
            if name
        }
        module.operation.attributes["qnn.shapes"] = ir.DictAttr.get(pins)
        try:
            PassManager.parse("builtin.module(convert-upstream-to-qnn)").run(module.operation)
        except ir.MLIRError as error:
            raise QnnError(describe_diagnostics(error)) from None


def inputs_of(module: ir.Module) -> tuple[tuple[TensorSpec, ...], tuple[str, ...]]:
    """The module's inputs, and the initializers that a feed may override."""
    function = reading.main_function(module)
    symbols, arguments = reading.symbols_of(function), reading.inputs_of(function)
    with module.context:
        specs = tuple(reading.spec_of(name, x.type, symbols) for name, x in arguments.items())
    return specs, tuple(texts_of(function, "qnn.overridable"))


def parse_text(data: bytes) -> ir.Module:
    """Bytecode becomes text first, so that the same limits hold for it."""
    if data.startswith(MLIR_BYTECODE):
        printed = _run_opt(data, "--mlir-print-op-generic", "--mlir-print-debuginfo")
        if printed.returncode:
            raise QnnError("the bytecode is damaged or of another MLIR version; use the text form")
        data = printed.stdout
    data = data.removeprefix(codecs.BOM_UTF8)
    code = _STRINGS_AND_COMMENTS.sub(b"", data)
    depth = 0
    for bracket in _BRACKETS.findall(code):
        depth = max(depth + (bracket in b"[({<") - (bracket in b"])}>"), 0)
        if depth > MAX_NESTING:
            raise QnnError(f"the IR is nested more than {MAX_NESTING} deep")
    if any(match.end() - match.start() > MAX_MAP_LENGTH for match in _AFFINE.finditer(code)):
        raise QnnError(f"the IR has an affine map of more than {MAX_MAP_LENGTH:,} characters")
    try:
        data.decode()
    except UnicodeDecodeError as error:
        raise QnnError(f"the IR is not UTF-8 text: byte {error.start} is invalid") from None
    _try_in_another_process(data)
    return _parse(data)


def _run_opt(data: bytes, *options: str) -> subprocess.CompletedProcess[bytes]:
    seconds = 30 + len(data) // 1_000_000
    try:
        return subprocess.run(
            [opt_path(), *options],
            input=data,
            capture_output=True,
            env=os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"},
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise QnnError(f"the IR takes more than {seconds} s to parse") from None
    except OSError as error:
        raise QnnError(f"cannot start {opt_path()} to check the IR: {error.strerror}") from None


def _try_in_another_process(data: bytes) -> None:
    """MLIR's own parser asserts on some bad text, such as `array<index: 1>`."""
    trial = _run_opt(data, "--emit-bytecode", "--elide-resource-data-from-bytecode")
    if trial.returncode < 0:
        ops = re.findall(r"custom op parser ('.*')", trial.stderr.decode(errors="replace"))
        place = f" in the op {ops[-1]}" if ops else ""
        raise QnnError(f"the IR is malformed{place}; check its types and attributes")


def copy_module(module: ir.Module) -> ir.Module:
    """A copy in a context of its own, so that compiling leaves the caller's module alone."""
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise QnnError(describe_diagnostics(error)) from None
    buffer = io.BytesIO()
    module.operation.write_bytecode(buffer)
    try:
        return _parse(buffer.getvalue())
    except QnnError:  # a blob may ask for more alignment than a bytes object has
        return _parse(module.operation.get_asm(binary=True, enable_debug_info=True))


def _parse(data: bytes) -> ir.Module:
    try:
        return ir.Module.parse(data, ir.Context())
    except ir.MLIRError as error:
        raise QnnError(describe_diagnostics(error)) from None
    except UnicodeDecodeError:
        raise QnnError("the IR does not parse") from None
