"""The qnn dialect in plain numpy: the oracle for compiled code, and the importer's constant folder.

Each op is one function that follows its description in `dialect/`. It takes the result's type,
then the operands, then the attributes as keywords.
"""

from qnn._reference.interpreter import results_of, run, sizes_for, trace
from qnn._reference.ops import evaluate_op

__all__ = ["evaluate_op", "results_of", "run", "sizes_for", "trace"]
