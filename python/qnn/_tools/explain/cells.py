"""The wording and number formats that the terminal and the page share."""

from collections.abc import Sequence

from qnn._support.text import printable
from qnn._tools.explain.noise import EXACT_DECIBELS
from qnn._tools.explain.report import LayerReport, Report, Tensor

RUNTIME_RANGE_NOTE = "no calibrated range: it is computed from the data at run time"


def shortened(name: str, width: int = 80) -> str:
    """Keeps both ends, since either may be what tells two layers apart."""
    name = printable(name)
    if len(name) <= width:
        return name
    head = (width - 2) * 3 // 5
    return f"{name[:head]}..{name[head + 2 - width :]}"


def types(row: LayerReport) -> str:
    operands = ",".join(dict.fromkeys(_short_type(tensor) for tensor in row.inputs))
    weights = f"*{_short_type(row.weights)}" if row.weights else ""
    return f"{operands}{weights}>{_short_type(row.output)}"


def scale(tensor: Tensor | None) -> str:
    if tensor is None:
        return ""
    return "run time" if tensor.granularity == "run time" else _span(tensor.scale, ".3g")


def zero_point(tensor: Tensor) -> str:
    return _span(tensor.zero_point, "g")


def percent(share: float | None, digits: int = 1) -> str:
    if share is None:
        return ""
    least = 10.0 ** -(digits + 2)
    return f"<{least:.{digits}%}" if 0 < share < least else f"{share:.{digits}%}"


def decibels(snr: float | None) -> str:
    return "" if snr is None else "exact" if snr >= EXACT_DECIBELS else f"{snr:.1f}"


def notes(row: LayerReport) -> list[str]:
    why = [f"in float: {row.reason}"] if row.reason else []
    return why + [RUNTIME_RANGE_NOTE] * row.runtime_range


def summary(report: Report) -> list[str]:
    products = [row for row in report.layers if row.op in ("conv", "matmul")]
    integer = sum(row.arithmetic == "integer" for row in products)
    threads = f"{report.threads} thread{'s' * (report.threads > 1)}"
    lines = [
        f"{report.milliseconds:.3g} ms on {report.target} with {threads}. "
        f"{integer} of {len(products)} convolutions and matmuls run in integers."
    ]
    for name, error in report.output_errors.items():
        lines.append(f"Output {name} is {error:.3g} from the float model's (relative L2).")
    if report.samples:
        lines.append(f"Measured on {report.samples} sample{'s' * (report.samples > 1)}.")
    elif report.float_model:
        lines.append("The inputs were random, so the errors mean little: give --inputs.")
    if not report.float_model:
        lines.append(
            f"Give {'' if report.samples else '--inputs and '}--float to see each layer's error."
        )
    return lines


def closing(report: Report) -> list[str]:
    return [suggestion.text for suggestion in report.suggestions] or ["Nothing stands out."]


def _short_type(tensor: Tensor) -> str:
    name = tensor.dtype
    for long, short in (("uint", "u"), ("int", "i"), ("bfloat", "bf"), ("float", "f")):
        name = name.replace(long, short)
    return name


def _span(extremes: Sequence[float] | None, style: str) -> str:
    return "..".join(dict.fromkeys(format(value, style) for value in extremes or ()))
