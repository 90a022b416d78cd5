#!/usr/bin/env python3
"""Prints the coefficients of the f32 approximations in lowering/linalg/Transcendentals.cpp."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def fit(x: Array, y: Array, weight: Array, above: int, below: int) -> tuple[Array, Array]:
    """Near-minimax P(x) / Q(x) with Q(0) = 1, by Lawson's reweighted least squares."""
    unit = np.abs(x).max()
    powers = (x / unit)[:, None] ** np.arange(max(above, below) + 1)
    system = np.hstack([powers[:, : above + 1], -y[:, None] * powers[:, 1 : below + 1]])
    emphasis, denominator = np.ones_like(x), np.ones_like(x)
    for _ in range(300):
        rows = np.sqrt(emphasis) * weight / denominator
        solution = np.linalg.lstsq(system * rows[:, None], y * rows, rcond=None)[0]
        p, q = solution[: above + 1], np.concatenate([[1.0], solution[above + 1 :]])
        denominator = powers[:, : below + 1] @ q
        error = np.abs(powers[:, : above + 1] @ p / denominator - y) * weight
        emphasis *= error / error.max() + 1e-3
        emphasis /= emphasis.max()
    print(f"// relative error {error.max():.1e}")
    return p / unit ** np.arange(above + 1), q / unit ** np.arange(below + 1)


def show(name: str, coefficients: Array) -> None:
    print(f"{name} = {{{', '.join(f'{np.float32(c):.9g}' for c in coefficients)}}};")


def odd_function(name: str, f: Callable[[float], float], end: float, p: int, q: int) -> None:
    """f(x) = x * P(x^2) / Q(x^2) up to `end`."""
    x = np.linspace(1e-4, end, 4000)
    y = np.array([f(value) / value for value in x])
    above, below = fit(x * x, y, 1 / y, p, q)
    show(f"{name}Above", above)
    show(f"{name}Below", below)


def main() -> None:
    # exp(r) = 1 + r + r^2 * P(r)
    r = np.linspace(-0.3467, 0.3467, 4000)
    show("exp", fit(r, (np.expm1(r) - r) / r**2, r**2 / np.exp(r), 4, 0)[0])
    odd_function("erf", math.erf, 3.92, 5, 5)
    odd_function("tanh", math.tanh, 9.02, 4, 4)


if __name__ == "__main__":
    main()
