"""The operators' cases by name: those without state, and those that take several calls."""

from support.tflite_cases import CASES, indexing, operators, stateful  # noqa: F401

STATEFUL = {
    name: entry for name, entry in CASES.items() if entry[0].__module__ == stateful.__name__
}
STATELESS = {name: entry for name, entry in CASES.items() if name not in STATEFUL}
