"""What this machine offers to compiled code."""

import contextlib
import functools
import math
import operator
import os

from qnn import _call
from qnn._support.cgroups import cpu_quota, memory_limit
from qnn._support.errors import QnnError

MAX_THREADS = 1024
_IDENTITY = {"vendor_id", "cpu family", "model", "model name", "CPU implementer", "CPU part"}

# A feature is a set of bits in some words, which come from the CPU itself because /proc/cpuinfo
# tells of the wrong machine under an emulator. Features go by LLVM's names.
_CPUID_1_ECX, _CPUID_7_EBX, _CPUID_7_ECX, _CPUID_7_1_EAX, _XCR0, _CPUID_7_EDX = range(6)
_HWCAP, _HWCAP2 = range(2)
_SAVES_YMM, _SAVES_ZMM = {_XCR0: 0x06}, {_XCR0: 0xE6}
_SAVES_TILES = {_XCR0: 0x60000}
FEATURE_BITS = {
    "x86_64": {
        "ssse3": {_CPUID_1_ECX: 1 << 9},
        "sse4.1": {_CPUID_1_ECX: 1 << 19},
        "sse4.2": {_CPUID_1_ECX: 1 << 20},
        "popcnt": {_CPUID_1_ECX: 1 << 23},
        "bmi": {_CPUID_7_EBX: 1 << 3},
        "bmi2": {_CPUID_7_EBX: 1 << 8},
        "avx": {_CPUID_1_ECX: 1 << 28} | _SAVES_YMM,
        "fma": {_CPUID_1_ECX: 1 << 12} | _SAVES_YMM,
        "f16c": {_CPUID_1_ECX: 1 << 29} | _SAVES_YMM,
        "avx2": {_CPUID_7_EBX: 1 << 5} | _SAVES_YMM,
        "avxvnni": {_CPUID_7_1_EAX: 1 << 4} | _SAVES_YMM,
        "avx512f": {_CPUID_7_EBX: 1 << 16} | _SAVES_ZMM,
        "avx512dq": {_CPUID_7_EBX: 1 << 17} | _SAVES_ZMM,
        "avx512cd": {_CPUID_7_EBX: 1 << 28} | _SAVES_ZMM,
        "avx512bw": {_CPUID_7_EBX: 1 << 30} | _SAVES_ZMM,
        "avx512vl": {_CPUID_7_EBX: 1 << 31} | _SAVES_ZMM,
        "avx512vbmi": {_CPUID_7_ECX: 1 << 1} | _SAVES_ZMM,
        "avx512vbmi2": {_CPUID_7_ECX: 1 << 6} | _SAVES_ZMM,
        "avx512vnni": {_CPUID_7_ECX: 1 << 11} | _SAVES_ZMM,
        "amx-tile": {_CPUID_7_EDX: 1 << 24} | _SAVES_TILES,
        "amx-int8": {_CPUID_7_EDX: 1 << 25} | _SAVES_TILES,
    },
    "aarch64": {
        "neon": {_HWCAP: 1 << 1},
        "dotprod": {_HWCAP: 1 << 20},
        "i8mm": {_HWCAP2: 1 << 13},
    },
}


def architecture() -> str:
    """The first part of a target triple: `x86_64` or `aarch64`."""
    return os.uname().machine


@functools.cache
def features() -> frozenset[str]:
    words = _call.cpu_words()
    return frozenset(
        name
        for name, bits in FEATURE_BITS.get(architecture(), {}).items()
        if all(words[word] & mask == mask for word, mask in bits.items())
    )


@functools.cache
def identity() -> dict[str, str]:
    """What Linux says of the first core's maker and model. It decides only matters of speed."""
    try:
        with open("/proc/cpuinfo") as info:
            first_core = [line.partition(":") for line in iter(lambda: info.readline().strip(), "")]
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in first_core if key.strip() in _IDENTITY}


def cores() -> int:
    """The cores this process may use, given its affinity and its container's quota."""
    allowed = len(os.sched_getaffinity(0))
    return max(1, math.ceil(min(allowed, cpu_quota(), MAX_THREADS)))


@functools.cache
def memory_bytes() -> int:
    """The most that a call may ask for: the machine's memory, or its container's limit."""
    return int(min(_call.physical_memory(), memory_limit()))


def thread_count(threads: int | None) -> int:
    if threads is None:
        return cores()
    with contextlib.suppress(TypeError):
        if 1 <= operator.index(threads) <= MAX_THREADS:
            return operator.index(threads)
    raise QnnError(f"threads must be None or a number from 1 to {MAX_THREADS}, not {threads!r}")
