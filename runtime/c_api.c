#include "runtime/c_api.h"

#include "runtime/sizes.h"
#include "runtime/system.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_THREADS = 1024 };

/* Asking the CPU takes microseconds in a virtual machine, so a yes is remembered. */
static bool cpu_is_supported(void) {
  static atomic_bool passed;
  if (atomic_load_explicit(&passed, memory_order_relaxed))
    return true;
  uint32_t words[QNN_CPU_WORDS];
  qnn_read_cpu_words(words);
  for (int word = 0; word < QNN_CPU_WORDS; ++word)
    if (qnn_exported.cpu_masks[word] & ~(int64_t)words[word])
      return false;
  if (qnn_exported.cpu_masks[QNN_TILE_WORD] && !qnn_request_tiles())
    return false;
  atomic_store_explicit(&passed, true, memory_order_relaxed);
  return true;
}

static int64_t memory_limit(void) {
  static _Atomic int64_t known;
  if (!atomic_load_explicit(&known, memory_order_relaxed))
    atomic_store_explicit(&known, qnn_physical_memory(), memory_order_relaxed);
  return atomic_load_explicit(&known, memory_order_relaxed);
}

/* Each message has two statuses, as it may come from the plan or from the body. */
static int api_status(qnn_status status, const qnn_call *call, int64_t first_message) {
  switch (status) {
  case QNN_OK:
    return QNN_API_OK;
  case QNN_UNMET_REQUIREMENT:
  case QNN_UNMET_ASSUMPTION:
  case QNN_TOO_LARGE:
    return (int)(first_message + call->message);
  case QNN_STEP_FAILED:
    return (int)(qnn_exported.first_error_of_step[call->step] + call->message);
  default:
    return QNN_API_OUT_OF_MEMORY;
  }
}

static int plan_sizes(qnn_call *call) {
  return api_status(qnn_plan_call(&qnn_exported.program, call), call, QNN_API_FIRST_SIZE_ERROR);
}

static int run_body(qnn_executor *model, qnn_call *call) {
  qnn_status status = qnn_run(model, &qnn_exported.program, call);
  return api_status(status, call, qnn_exported.first_value_error);
}

qnn_api_buffer *qnn_buffer_at(qnn_api_buffer *list, int64_t index) {
  int64_t bytes = (int64_t)sizeof *list + qnn_exported.max_rank * (int64_t)sizeof *list->shape;
  return (qnn_api_buffer *)((char *)list + index * bytes);
}

int64_t qnn_fit_buffer(qnn_api_buffer *buffer, const qnn_call *call, int64_t port) {
  int64_t bytes = qnn_shape_of(&qnn_exported.program, call, port, buffer->shape);
  if (bytes < 0 || !qnn_fits(call, bytes))
    return -1;
  if (!buffer->data || buffer->capacity < (size_t)bytes) {
    int64_t old = buffer->data ? (int64_t)buffer->capacity : 0;
    size_t capacity = (size_t)qnn_round_up(qnn_max(bytes + 1, old + old / 2), QNN_LINE_PAIR);
    free(buffer->data);
    buffer->data = aligned_alloc(QNN_LINE_PAIR, capacity);
    buffer->capacity = buffer->data ? capacity : 0;
  }
  return buffer->data ? bytes : -1;
}

static void *deliver_to_buffer(qnn_call *call, int64_t output) {
  qnn_api_buffer *buffer = ((qnn_api_call *)call)->outputs[output];
  int64_t port = qnn_exported.program.table->inputs + output;
  return qnn_fit_buffer(buffer, call, port) < 0 ? NULL : buffer->data;
}

int qnn_open_call(qnn_api_call *opened, const int64_t *sizes) {
  const qnn_table *table = qnn_exported.program.table;
  int64_t ports = table->inputs + table->outputs;
  int64_t *words = malloc((size_t)(table->registers + ports + table->outputs) * sizeof *words);
  qnn_call *call = &opened->call;
  *call = (qnn_call){.registers = words, .memory_limit = memory_limit()};
  if (!words)
    return QNN_API_OUT_OF_MEMORY;
  call->tensors = (void **)(words + table->registers);
  call->deliver = deliver_to_buffer;
  opened->outputs = (qnn_api_buffer **)(call->tensors + ports);
  qnn_begin(&qnn_exported.program, call);
  for (int64_t index = 0; index < qnn_exported.sizes; ++index) {
    if (!sizes || sizes[index] < 0 || sizes[index] > INT32_MAX)
      return QNN_API_INVALID_ARGUMENT;
    words[qnn_exported.size_symbols[index]] = sizes[index];
  }
  return QNN_API_OK;
}

void qnn_close_call(qnn_api_call *opened) { free(opened->call.registers); }

int qnn_run_into_buffers(qnn_executor *model, qnn_api_call *opened) {
  const qnn_table *table = qnn_exported.program.table;
  qnn_call *call = &opened->call;
  int status = plan_sizes(call);
  for (int64_t output = 0; !status && output < table->outputs; ++output) {
    const qnn_port *port = &qnn_ports(table)[table->inputs + output];
    void **tensor = &call->tensors[table->inputs + output];
    *tensor = NULL;
    if (!port->late && !(call->cache && port->kept >= 0) &&
        !(*tensor = deliver_to_buffer(call, output)))
      status = QNN_API_OUT_OF_MEMORY;
  }
  return status ? status : run_body(model, call);
}

int qnn_api_create(int threads, qnn_executor **model) {
  if (!model)
    return QNN_API_INVALID_ARGUMENT;
  *model = NULL;
  if (threads < 0 || threads > MOST_THREADS)
    return QNN_API_INVALID_ARGUMENT;
  if (!cpu_is_supported())
    return QNN_API_UNSUPPORTED_CPU;
  *model = qnn_create_executor(threads ? threads : qnn_allowed_cores());
  return *model ? QNN_API_OK : QNN_API_OUT_OF_MEMORY;
}

void qnn_api_destroy(qnn_executor *model) { qnn_destroy_executor(model); }

static int write_shape(int64_t first, int64_t count, const int64_t *sizes, int index,
                       int64_t *shape) {
  if (index < 0 || index >= count || !shape)
    return QNN_API_INVALID_ARGUMENT;
  if (!cpu_is_supported()) /* a native plan is the model's own code */
    return QNN_API_UNSUPPORTED_CPU;
  qnn_api_call opened;
  int status = qnn_open_call(&opened, sizes);
  if (!status && !(status = plan_sizes(&opened.call)))
    qnn_shape_of(&qnn_exported.program, &opened.call, first + index, shape);
  qnn_close_call(&opened);
  return status;
}

int qnn_api_input_shape(const int64_t *sizes, int index, int64_t *shape) {
  return write_shape(0, qnn_exported.program.table->inputs, sizes, index, shape);
}

int qnn_api_output_shape(const int64_t *sizes, int index, int64_t *shape) {
  const qnn_table *table = qnn_exported.program.table;
  return write_shape(table->inputs, table->outputs, sizes, index, shape);
}

static int take_tensors(qnn_call *call, int64_t first, int64_t count, const void *const *list) {
  for (int64_t index = 0; index < count; ++index) {
    if (!list || !list[index] || qnn_ports(qnn_exported.program.table)[first + index].late)
      return QNN_API_INVALID_ARGUMENT;
    call->tensors[first + index] = (void *)list[index];
  }
  return QNN_API_OK;
}

int qnn_api_run(qnn_executor *model, const int64_t *sizes, const void *const *inputs,
                void *const *outputs) {
  const qnn_table *table = qnn_exported.program.table;
  if (!model)
    return QNN_API_INVALID_ARGUMENT;
  qnn_api_call opened;
  qnn_call *call = &opened.call;
  int status = qnn_open_call(&opened, sizes);
  if (!status)
    status = take_tensors(call, 0, table->inputs, inputs);
  if (!status)
    status = take_tensors(call, table->inputs, table->outputs, (const void *const *)outputs);
  if (!status)
    status = plan_sizes(call);
  if (!status)
    status = run_body(model, call);
  qnn_close_call(&opened);
  return status;
}

int qnn_api_run_into(qnn_executor *model, const int64_t *sizes, const void *const *inputs,
                     qnn_api_buffer *outputs) {
  const qnn_table *table = qnn_exported.program.table;
  if (!model || !outputs)
    return QNN_API_INVALID_ARGUMENT;
  qnn_api_call opened;
  int status = qnn_open_call(&opened, sizes);
  if (!status)
    status = take_tensors(&opened.call, 0, table->inputs, inputs);
  if (!status) {
    for (int64_t output = 0; output < table->outputs; ++output)
      opened.outputs[output] = qnn_buffer_at(outputs, output);
    status = qnn_run_into_buffers(model, &opened);
  }
  qnn_close_call(&opened);
  return status;
}

const char *qnn_api_status_message(int status) {
  int64_t unknown = qnn_exported.statuses - 1;
  int64_t index = status < 0 ? unknown : qnn_min(status, unknown);
  return qnn_exported.bytes + qnn_exported.status_texts[index];
}
