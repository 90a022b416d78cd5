#include "runtime/sizes.h"

#include "runtime/arena.h"
#include "runtime/system.h"

#include <string.h>

static inline int64_t arithmetic(int64_t opcode, int64_t left, int64_t right) {
  int64_t result;
  if (left == QNN_NO_NUMBER || right == QNN_NO_NUMBER)
    return QNN_NO_NUMBER;
  switch (opcode) {
  case QNN_ADD:
    return __builtin_add_overflow(left, right, &result) ? QNN_NO_NUMBER : result;
  case QNN_MULTIPLY:
    return __builtin_mul_overflow(left, right, &result) ? QNN_NO_NUMBER : result;
  case QNN_FLOOR_DIVIDE:
    if (right == 0)
      return QNN_NO_NUMBER;
    return left / right - (left % right != 0 && (left < 0) != (right < 0));
  case QNN_MINIMUM:
    return qnn_min(left, right);
  default:
    return qnn_max(left, right);
  }
}

bool qnn_fits(const qnn_call *call, int64_t bytes) {
  return bytes != QNN_NO_NUMBER && bytes <= qnn_min(call->memory_limit, QNN_ADDRESS_SPACE);
}

qnn_status qnn_compute(const qnn_program *program, qnn_call *call, const qnn_instruction *code,
                       int64_t *next) {
  int64_t *r = call->registers;
  for (int64_t at = *next;; ++at) {
    int64_t opcode = code[at].opcode, a = code[at].a, b = code[at].b, c = code[at].c;
    switch (opcode) {
    case QNN_COPY:
      r[a] = r[b];
      break;
    case QNN_ADD:
    case QNN_MULTIPLY:
    case QNN_FLOOR_DIVIDE:
    case QNN_MINIMUM:
    case QNN_MAXIMUM:
      r[a] = arithmetic(opcode, r[b], r[c]);
      break;
    case QNN_REQUIRE:
    case QNN_ASSUME:
      if (r[b] < 0)
        return qnn_fail(call, opcode == QNN_ASSUME ? QNN_UNMET_ASSUMPTION : QNN_UNMET_REQUIREMENT,
                        c);
      break;
    case QNN_FIT:
      if (!qnn_fits(call, r[b]))
        return qnn_fail(call, QNN_TOO_LARGE, c);
      break;
    case QNN_JUMP_UNLESS:
      if (r[b] == QNN_NO_NUMBER)
        return qnn_fail(call, QNN_TOO_LARGE, c);
      if (r[b] > 0)
        break;
      if (a <= at) { /* so that even a loop without steps can be interrupted */
        *next = a;
        return QNN_OK;
      }
      at = a - 1;
      break;
    case QNN_NATIVE_PLAN:
      r[a] = program->native_plan(r, r + b);
      break;
    default:
      *next = at;
      return QNN_OK;
    }
  }
}

void qnn_begin(const qnn_program *program, qnn_call *call) {
  const qnn_table *table = program->table;
  memcpy(call->registers, qnn_words(table, table->initial_at),
         (size_t)table->registers * sizeof(int64_t));
  if (call->cache && table->streaming >= 0)
    call->registers[table->streaming] = 1;
}

bool qnn_bind(const qnn_program *program, qnn_call *call, int64_t input, const int64_t *shape) {
  const qnn_port *port = &qnn_ports(program->table)[input];
  const int64_t *dimensions = qnn_words(program->table, port->shape);
  for (int64_t axis = 0; axis < port->rank; ++axis) {
    int64_t *size = &call->registers[dimensions[axis]];
    if (shape[axis] < 0 || (*size >= 0 && *size != shape[axis]))
      return false;
    *size = shape[axis];
  }
  return true;
}

qnn_status qnn_plan_call(const qnn_program *program, qnn_call *call) {
  const qnn_table *table = program->table;
  int64_t first = 0;
  return qnn_compute(program, call, (const qnn_instruction *)qnn_words(table, table->plan_at),
                     &first);
}

int64_t qnn_shape_of(const qnn_program *program, const qnn_call *call, int64_t index,
                     int64_t *shape) {
  const qnn_port *port = &qnn_ports(program->table)[index];
  const int64_t *dimensions = qnn_words(program->table, port->shape);
  int64_t bytes = port->element_bytes;
  for (int64_t axis = 0; axis < port->rank; ++axis) {
    shape[axis] = call->registers[dimensions[axis]];
    bytes = shape[axis] < 0 ? QNN_NO_NUMBER : arithmetic(QNN_MULTIPLY, bytes, shape[axis]);
  }
  return bytes;
}
