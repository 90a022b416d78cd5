"""The operators' cases by name: plain ones, those with control flow, and those with state."""

from support.tflite_cases import CASES, control, indexing, operators, stateful


def _cases_in(*modules):
    names = [module.__name__ for module in modules]
    return {name: entry for name, entry in CASES.items() if entry[0].__module__ in names}


STATELESS, CONTROL, STATEFUL = (
    _cases_in(operators, indexing),
    _cases_in(control),
    _cases_in(stateful),
)
