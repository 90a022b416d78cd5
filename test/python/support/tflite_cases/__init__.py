"""TFLite models that the tests write. Importing `all_cases` gives one for each operator."""

import itertools

from support.tflite_cases.model import F32, I8, I16, U8

CASES = {}
REAL = (I8, U8, I16, F32)
DYNAMIC_RANGE = "dynamic_range"


def case(kinds, types=REAL):
    def register(build):
        for kind, dtype in itertools.product(kinds.split(), types):
            CASES[f"{kind}-{dtype}"] = (build, kind, dtype)
        return build

    return register
