"""Ranks the layers by the noise they add, and picks the changes most worth making."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from qnn._tools.explain.cells import shortened
from qnn._tools.explain.report import LayerReport, Suggestion

_MOST_PER_TOPIC = 3
# A healthy 8-bit layer has 30 to 45 dB.
_POOR_DECIBELS = 20.0
_GOOD_DECIBELS = 30.0
# Rounding weights to 4 bits leaves about 20 dB.
_POOR_4_BIT_DECIBELS = 15.0
_STANDS_OUT_DECIBELS = 8.0
_NOTABLE_TIME_SHARE = 0.05


def own_snr(row: LayerReport) -> float | None:
    """Without the float model, only the noise of the layer's last rounding can be seen."""
    if row.snr_alone is None and row.rounding is not None:
        return row.rounding.snr
    return row.snr_alone


def rank(rows: Sequence[LayerReport]) -> list[tuple[float, LayerReport]]:
    measured = [(snr, row) for row in rows if (snr := own_snr(row)) is not None]
    return sorted(measured, key=lambda pair: pair[0])


def suggest(rows: Sequence[LayerReport]) -> list[Suggestion]:
    return [*_accuracy(rows), *_speed(rows), *_runtime_ranges(rows)]


def _accuracy(rows: Sequence[LayerReport]) -> Iterator[Suggestion]:
    ranked = rank(rows)
    if not ranked:
        return
    typical = statistics.median(snr for snr, _ in ranked)
    limit = min(max(typical - _STANDS_OUT_DECIBELS, _POOR_DECIBELS), _GOOD_DECIBELS)
    poor = [
        (snr, row)
        for snr, row in ranked
        if snr < (_POOR_4_BIT_DECIBELS if _has_narrow_weights(row) else limit)
    ]
    for snr, row in poor[:_MOST_PER_TOPIC]:
        is_shared = any(r.op == "concat" and r.output == row.output for r in rows if r != row)
        remedy = _remedy(row, snr, is_shared)
        finding = f"has {snr:.1f} dB of signal to noise (median {typical:.1f} dB)"
        yield Suggestion([row.name], f"{shortened(row.name)} {finding}. {remedy}")


def _has_narrow_weights(row: LayerReport) -> bool:
    return row.weights is not None and row.weights.dtype.endswith(("int2", "int4"))


def _remedy(row: LayerReport, snr: float, shares_with_concat: bool) -> str:
    rounding, scale = row.rounding, row.output.scale
    if rounding is not None and rounding.snr < snr + 3:  # half of the noise or more
        factor = rounding.steps_needed / (rounding.steps_available or 1)
        if row.output.granularity == "run time":
            return "Its range at run time is too wide: leave the layers that read it in float."
        better = ""
        if scale and row.output.granularity == "tensor":
            better = f" from {scale[0]:.3g} to about {scale[0] * factor:.3g}"
        if rounding.clipping_share > 0.5 and factor <= 1:
            return (
                f"{rounding.saturated:.2%} of its values saturate although its range is wide "
                "enough: correct its output zero point."
            )
        if rounding.clipping_share > 0.5:
            return (
                f"{rounding.saturated:.2%} of its values saturate: raise its output scale{better}, "
                "or calibrate on data more like these inputs."
            )
        if factor < 0.5 and shares_with_concat:
            return (
                "It shares its scale with a concat that needs a wider range: lower the scale of "
                "the whole concat if that allows, or leave the layers that read it in float."
            )
        if factor < 0.5:
            return (
                f"Its values span only {rounding.steps_needed:.3g} of "
                f"{rounding.steps_available:.0f} steps: lower its output scale{better}, or "
                "calibrate with the mse or percentile method."
            )
        return (
            "A few large values stretch its range: calibrate with the mse or percentile method, "
            "or leave the layers that read it in float."
        )
    if _has_narrow_weights(row):
        return "The noise is from its weights: give it 8 bits, as `qnn quantize --max-error` does."
    if row.weights is None or row.weights.dtype.startswith("float"):
        return "The noise is not from its last rounding: check its constants and input scales."
    if row.weights.granularity == "tensor":
        return "The noise is from its weights: check their scale, or give each channel its own."
    return "The noise is from its weights or bias: check their scales, or leave it in float."


def _speed(rows: Sequence[LayerReport]) -> Iterator[Suggestion]:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: -row.time_share):
        if row.reason and row.op in ("conv", "matmul"):
            groups[f"in float because {row.reason}", _speed_remedy(row.reason)].append(row)
        elif _only_rescales(row):
            remedy = "Give the tensors on both sides the same scale and zero point."
            groups["only to rescale codes", remedy].append(row)
    shares = {key: sum(row.time_share for row in group) for key, group in groups.items()}
    for key in sorted(shares, key=lambda key: -shares[key])[:_MOST_PER_TOPIC]:
        if shares[key] >= _NOTABLE_TIME_SHARE:
            names = [row.name for row in groups[key]]
            text = f"{shares[key]:.0%} of the time goes to {_listed(names)}, run {key[0]}. {key[1]}"
            yield Suggestion(names, text)


def _only_rescales(row: LayerReport) -> bool:
    is_coded = all(tensor.granularity for tensor in (*row.inputs, row.output))
    differs = any(tensor != row.output for tensor in row.inputs)
    return row.op in ("quantize", "concat") and is_coded and differs


def _speed_remedy(reason: str) -> str:
    if reason.endswith("quantized"):
        return "Quantize both operands if accuracy allows; `qnn quantize --max-error` finds out."
    if "accuracy_level" in reason:
        return "Export the weights so, as `qnn quantize --bits 4` does."
    return "Use 8 bits, with one float32 scale per input and one per output channel of the weights."


def _runtime_ranges(rows: Sequence[LayerReport]) -> Iterator[Suggestion]:
    if names := [row.name for row in rows if row.runtime_range]:
        yield Suggestion(
            names,
            f"There is no calibrated range for {_listed(names)}, so each call takes one from the "
            "data in a further pass. Calibrate the model to fix the ranges.",
        )


def _listed(names: Sequence[str]) -> str:
    others = len(names) - 1
    return shortened(names[0]) + (f" and {others} more layer{'s' * (others > 1)}" if others else "")
