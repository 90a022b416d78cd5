"""How fast this machine reads memory."""

import ctypes
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def measure(threads: int, size: int) -> float:
    """The best rate, in bytes per second, at which `threads` read `size` bytes again and again."""
    with tempfile.TemporaryDirectory(prefix="qnn-bench-") as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/bandwidth.so"
        command = ["cc", "-O2", "-march=native", "-shared", "-fPIC", str(source), "-o", library]
        subprocess.run(command, check=True)
        read_all = ctypes.CDLL(library).read_all
    read_all.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
    parts = [np.ones(size // threads, np.uint8) for _ in range(threads)]
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for streams in [1, 2, 3, 4, 6, 8] * 5:
            start = time.perf_counter()
            for run in [pool.submit(read_all, p.ctypes.data, p.size, streams) for p in parts]:
                run.result()
            times.append(time.perf_counter() - start)
    return size / min(times)
