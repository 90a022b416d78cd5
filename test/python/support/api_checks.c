/* Drives one program of handwritten.py, which a macro names, from several threads at once. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "model.h"

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                      \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)

enum { CALLERS = 3, CALLS = 12, LONGEST = 3000 };

static qnn_api_model *model;
static int32_t counting[LONGEST];

#if defined(ARTIFACT)

static void check(int64_t n, qnn_api_buffer *outputs) {
  int32_t *x = memcpy(malloc(4 * n + 1), counting, 4 * n);
  EXPECT(qnn_api_run_into(model, &n, (const void *[]){x}, outputs) == QNN_API_OK);
  int32_t *y = outputs[0].data;
  for (int32_t i = 0; i < n; ++i)
    EXPECT(y[i] == i + 21);
  if (n > 0) {
    x[n / 2] = -1;
    EXPECT(qnn_api_run(model, &n, (const void *[]){x}, (void *[]){y}) >= QNN_API_FIRST_VALUE_ERROR);
  }
  qnn_api_stream *stream;
  EXPECT(qnn_api_stream_create(model, NULL, 0, &stream) == QNN_API_INVALID_ARGUMENT && !stream);
  EXPECT(qnn_api_stream_create(model, &(qnn_api_pair){0, 0}, 1, &stream) == QNN_API_OK);
  EXPECT(qnn_api_stream_run(stream, &n, NULL, outputs) == QNN_API_OK);
  qnn_api_stream_destroy(stream);
  free(x);
}

#elif defined(REPEATING)

static void check(int64_t n, qnn_api_buffer *outputs) {
  int64_t count = n % 7, shape[2];
  const void *inputs[] = {counting, &count};
  EXPECT(qnn_api_output_shape(&n, 1, shape) == QNN_API_OK && shape[0] == -1 && shape[1] == n);
  EXPECT(qnn_api_run_into(model, &n, inputs, outputs) == QNN_API_OK);
  EXPECT(outputs[1].shape[0] == count && outputs[1].shape[1] == n);
  const int32_t *stack = outputs[1].data;
  for (int64_t round = 0; round < count; ++round)
    for (int64_t i = 0; i < n; ++i)
      EXPECT(stack[round * n + i] == (round % 2 ? i : n - 1 - i) + 7 * (round + 1));

  int status = qnn_api_run(model, &n, inputs, (void *[]){outputs[0].data, outputs[1].data});
  EXPECT(status == QNN_API_INVALID_ARGUMENT && strstr(qnn_api_status_message(status), "run_into"));
  count = -1;
  status = qnn_api_run_into(model, &n, inputs, outputs);
  EXPECT(status >= QNN_API_FIRST_VALUE_ERROR);
  EXPECT(strcmp(qnn_api_status_message(status), "node 'count': the count is negative") == 0);
}

#else

/* Takes a step, after which the stream must hold `zeros` zeros and then `steps` mirrored inputs. */
static void step(qnn_api_stream *stream, int64_t n, int64_t zeros, int64_t steps,
                 qnn_api_buffer *outputs) {
  int64_t sizes[] = {n, zeros};
  EXPECT(qnn_api_stream_run(stream, sizes, (const void *[]){counting, NULL}, outputs) == 0);
  EXPECT(outputs[0].shape[0] == zeros + steps * n && !outputs[1].data);
  for (int64_t i = 0; i < outputs[0].shape[0]; ++i)
    EXPECT(((int32_t *)outputs[0].data)[i] == (i < zeros ? 0 : n - 1 - (i - zeros) % n));
}

static void check(int64_t n, qnn_api_buffer *outputs) {
  qnn_api_stream *stream, *copy;
  EXPECT(qnn_api_stream_create(model, &(qnn_api_pair){1, 2}, 1, &stream) != QNN_API_OK);
  EXPECT(qnn_api_stream_create(model, NULL, 0, &stream) == QNN_API_OK);
  /* A cache that does not start empty cannot stay in place. */
  for (int64_t zeros = 0; zeros < 4; zeros += 3) {
    for (int64_t steps = 1; steps < 4; ++steps)
      step(stream, n, zeros, steps, outputs);
    int32_t negative = -1;
    int status =
        qnn_api_stream_run(stream, (int64_t[]){1, 0}, (const void *[]){&negative, NULL}, outputs);
    EXPECT(status >= QNN_API_FIRST_VALUE_ERROR);
    EXPECT(qnn_api_stream_copy(stream, &copy) == QNN_API_OK);
    step(stream, n, zeros, 4, outputs);
    qnn_api_stream_reset(stream);
    step(copy, n, zeros, 4, outputs);
    qnn_api_stream_destroy(copy);
  }
  qnn_api_stream_destroy(stream);
}

#endif

#if defined(REPEATING) && defined(SANITIZED)

#include "runtime/abi.h"

extern const qnn_export qnn_exported;

static bool always(qnn_call *call) { return call != NULL; }

static void interrupt_an_endless_loop(void) {
  const qnn_program *program = &qnn_exported.program;
  int64_t n = 1000, count = INT64_MAX;
  int32_t y[1000];
  qnn_call call = {.registers = calloc(program->table->registers, sizeof(int64_t)),
                   .tensors = (void *[]){counting, &count, y, NULL},
                   .memory_limit = INT64_MAX,
                   .interrupted = always};
  qnn_begin(program, &call);
  EXPECT(qnn_bind(program, &call, 0, &n) && qnn_plan_call(program, &call) == QNN_OK);
  EXPECT(qnn_run((qnn_executor *)model, program, &call) == QNN_INTERRUPTED);
  free(call.registers);
}

#else
static void interrupt_an_endless_loop(void) {}
#endif

static void *call(void *seed) {
  qnn_api_buffer outputs[QNN_API_OUTPUT_COUNT] = {0};
  for (int64_t index = 0; index < CALLS; ++index) {
    check((index * index * 23 + (intptr_t)seed) % LONGEST, outputs);
    if (index % 5 == 0)
      usleep(4000); /* long enough for the workers to fall asleep */
  }
  for (int output = 0; output < QNN_API_OUTPUT_COUNT; ++output)
    free(outputs[output].data);
  return NULL;
}

int main(void) {
  for (int32_t i = 0; i < LONGEST; ++i)
    counting[i] = i;
  for (int threads = 1; threads <= 3; ++threads) {
    EXPECT(qnn_api_create(threads, &model) == QNN_API_OK);
    pthread_t callers[CALLERS];
    for (intptr_t i = 0; i < CALLERS; ++i)
      EXPECT(pthread_create(&callers[i], NULL, call, (void *)i) == 0);
    for (int i = 0; i < CALLERS; ++i)
      pthread_join(callers[i], NULL);
    interrupt_an_endless_loop();
    call(NULL);
    qnn_api_destroy(model);
  }
  puts("passed");
  return 0;
}
