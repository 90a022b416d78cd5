/* The C API's streams, which feed some outputs of one call to inputs of the next. */

#include "runtime/c_api.h"

#include <stdlib.h>
#include <string.h>

struct qnn_api_stream {
  qnn_executor *model;
  bool started;     /* whether a step has succeeded since the last reset */
  qnn_cache *cache; /* null unless the caches are kept in place, and so have only shapes here */
  /* A step reads one list and writes the other, so a failure leaves the state as it was. Both have
     a buffer for each input. */
  qnn_api_buffer *state, *next_state;
  int64_t sources[]; /* for each input, the output that feeds it, or -1 */
};

static const qnn_table *exported_table(void) { return qnn_exported.program.table; }

static qnn_api_stream *allocate_stream(qnn_executor *model) {
  size_t inputs = (size_t)exported_table()->inputs;
  size_t buffer_bytes = sizeof(qnn_api_buffer) + (size_t)qnn_exported.max_rank * sizeof(int64_t);
  qnn_api_stream *stream =
      calloc(1, sizeof *stream + inputs * (sizeof *stream->sources + 2 * buffer_bytes));
  if (stream) {
    stream->model = model;
    stream->state = (qnn_api_buffer *)(stream->sources + inputs);
    stream->next_state = qnn_buffer_at(stream->state, (int64_t)inputs);
  }
  return stream;
}

static bool add_pair(qnn_api_stream *stream, qnn_api_pair pair) {
  const qnn_table *table = exported_table();
  if (pair.input < 0 || pair.input >= table->inputs || pair.output < 0 ||
      pair.output >= table->outputs || stream->sources[pair.input] >= 0)
    return false;
  for (int64_t input = 0; input < table->inputs; ++input)
    if (stream->sources[input] == pair.output)
      return false;
  const qnn_port *to = &qnn_ports(table)[pair.input];
  const qnn_port *from = &qnn_ports(table)[table->inputs + pair.output];
  stream->sources[pair.input] = pair.output;
  return to->rank == from->rank && to->element_bytes == from->element_bytes;
}

int qnn_api_stream_create(qnn_executor *model, const qnn_api_pair *pairs, int count,
                          qnn_api_stream **created) {
  if (created)
    *created = NULL;
  if (!created || !model || count < 0 || (count && !pairs))
    return QNN_API_INVALID_ARGUMENT;
  qnn_api_stream *stream = allocate_stream(model);
  if (!stream)
    return QNN_API_OUT_OF_MEMORY;
  bool valid = count > 0;
  for (int64_t input = 0; input < exported_table()->inputs; ++input) {
    bool is_variable = qnn_exported.initial_states[input] >= 0;
    stream->sources[input] = count && !is_variable ? -1 : qnn_exported.usual_outputs[input];
    valid |= stream->sources[input] >= 0;
  }
  for (int index = 0; valid && index < count; ++index)
    valid = add_pair(stream, pairs[index]);
  if (!valid) {
    free(stream);
    return QNN_API_INVALID_ARGUMENT;
  }
  *created = stream;
  return QNN_API_OK;
}

void qnn_api_stream_reset(qnn_api_stream *stream) {
  if (!stream)
    return;
  qnn_destroy_cache(stream->cache);
  stream->cache = NULL;
  stream->started = false;
}

void qnn_api_stream_destroy(qnn_api_stream *stream) {
  for (int64_t input = 0; stream && input < exported_table()->inputs; ++input) {
    free(qnn_buffer_at(stream->state, input)->data);
    free(qnn_buffer_at(stream->next_state, input)->data);
  }
  qnn_api_stream_reset(stream);
  free(stream);
}

static bool copy_buffer(qnn_api_buffer *to, const qnn_api_buffer *from) {
  memcpy(to->shape, from->shape, (size_t)qnn_exported.max_rank * sizeof *to->shape);
  if (!from->data)
    return true;
  if (!(to->data = malloc(from->capacity)))
    return false;
  to->capacity = from->capacity;
  memcpy(to->data, from->data, from->capacity);
  return true;
}

int qnn_api_stream_copy(const qnn_api_stream *original, qnn_api_stream **created) {
  if (created)
    *created = NULL;
  if (!created || !original)
    return QNN_API_INVALID_ARGUMENT;
  qnn_api_stream *copy = allocate_stream(original->model);
  if (copy && original->cache)
    copy->cache = qnn_copy_cache(original->cache);
  bool whole = copy && (!original->cache || copy->cache);
  for (int64_t input = 0; whole && input < exported_table()->inputs; ++input) {
    copy->sources[input] = original->sources[input];
    whole = copy_buffer(qnn_buffer_at(copy->state, input), qnn_buffer_at(original->state, input));
  }
  if (!whole) {
    qnn_api_stream_destroy(copy);
    return QNN_API_OUT_OF_MEMORY;
  }
  copy->started = original->started;
  *created = copy;
  return QNN_API_OK;
}

/* Makes the first state, at the caller's sizes. Caches stay in place if they all start empty. */
static int start_stream(qnn_api_stream *stream, const qnn_call *call) {
  const qnn_table *table = exported_table();
  bool in_place = table->streaming >= 0;
  qnn_api_stream_reset(stream);
  for (int64_t input = 0; input < table->inputs; ++input) {
    int64_t kept = qnn_ports(table)[input].kept, bytes = 0;
    if (stream->sources[input] >= 0) {
      qnn_api_buffer *state = qnn_buffer_at(stream->state, input);
      int64_t initial = qnn_exported.initial_states[input];
      if ((bytes = qnn_fit_buffer(state, call, input)) < 0)
        return QNN_API_OUT_OF_MEMORY;
      if (initial < 0)
        memset(state->data, 0, (size_t)bytes);
      else
        memcpy(state->data, qnn_exported.bytes + initial, (size_t)bytes);
    }
    if (kept >= 0 && (bytes || kept != table->inputs + stream->sources[input]))
      in_place = false;
  }
  if (in_place && !(stream->cache = qnn_create_cache(table->kept_blocks)))
    return QNN_API_OUT_OF_MEMORY;
  return QNN_API_OK;
}

/* The state decides the sizes that only it has, and must agree with the caller on the others. */
static int bind_state(qnn_api_stream *stream, qnn_call *call, const int64_t *sizes) {
  const qnn_table *table = exported_table();
  call->cache = stream->cache;
  qnn_begin(&qnn_exported.program, call);
  for (int64_t input = 0; input < table->inputs; ++input) {
    const qnn_port *port = &qnn_ports(table)[input];
    for (int64_t axis = 0; stream->sources[input] < 0 && axis < port->rank; ++axis)
      for (int64_t size = 0; size < qnn_exported.sizes; ++size)
        if (qnn_exported.size_symbols[size] == qnn_words(table, port->shape)[axis])
          call->registers[qnn_exported.size_symbols[size]] = sizes[size];
  }
  for (int64_t input = 0; input < table->inputs; ++input)
    if (stream->sources[input] >= 0 &&
        !qnn_bind(&qnn_exported.program, call, input, qnn_buffer_at(stream->state, input)->shape))
      return QNN_API_INVALID_ARGUMENT;
  return QNN_API_OK;
}

static int connect_tensors(qnn_api_stream *stream, qnn_api_call *opened, const void *const *inputs,
                           qnn_api_buffer *outputs) {
  const qnn_table *table = exported_table();
  for (int64_t output = 0; output < table->outputs; ++output)
    opened->outputs[output] = qnn_buffer_at(outputs, output);
  for (int64_t input = 0; input < table->inputs; ++input) {
    if (stream->sources[input] >= 0) {
      opened->call.tensors[input] = qnn_buffer_at(stream->state, input)->data;
      opened->outputs[stream->sources[input]] = qnn_buffer_at(stream->next_state, input);
    } else if (!inputs || !(opened->call.tensors[input] = (void *)inputs[input])) {
      return QNN_API_INVALID_ARGUMENT;
    }
  }
  return QNN_API_OK;
}

static void advance_stream(qnn_api_stream *stream, const qnn_call *call) {
  const qnn_table *table = exported_table();
  qnn_api_buffer *written = stream->next_state;
  for (int64_t input = 0; input < table->inputs; ++input)
    if (stream->sources[input] >= 0)
      qnn_shape_of(&qnn_exported.program, call, table->inputs + stream->sources[input],
                   qnn_buffer_at(written, input)->shape);
  stream->next_state = stream->state;
  stream->state = written;
  stream->started = true;
}

int qnn_api_stream_run(qnn_api_stream *stream, const int64_t *sizes, const void *const *inputs,
                       qnn_api_buffer *outputs) {
  if (!stream || !outputs)
    return QNN_API_INVALID_ARGUMENT;
  qnn_api_call opened;
  int status = qnn_open_call(&opened, sizes);
  if (!status && !stream->started)
    status = start_stream(stream, &opened.call);
  if (!status)
    status = bind_state(stream, &opened.call, sizes);
  if (!status)
    status = connect_tensors(stream, &opened, inputs, outputs);
  if (!status)
    status = qnn_run_into_buffers(stream->model, &opened);
  if (!status)
    advance_stream(stream, &opened.call);
  qnn_close_call(&opened);
  return status;
}
