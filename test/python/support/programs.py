"""What a model's program looks like, without generating its code."""

import qnn
from qnn._compiler import assemble


def steps_of(module):
    lowered = qnn.lower(module, to="vector")  # an op does not keep its module alive
    program = assemble.find_program(lowered)
    ops = program.regions[0].blocks[0]
    return [assemble.describe_step(op.attributes) for op in ops if op.name == "qnn_exec.dispatch"]
