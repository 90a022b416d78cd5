/* Links the handwritten program twice, as `one` and `three` rounds, and uses the whole C API. */

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "one.h"
#include "three.h"

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                      \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)

enum { CALLERS = 4, CALLS = 30 };

static one_model *one;
static three_model *three;

static void *call_both(void *seed) {
  for (int call = 0; call < CALLS; ++call) {
    int64_t n = 1 + 37 * call + (int64_t)(intptr_t)seed;
    int32_t *x = malloc(4 * n), *y = malloc(4 * n), *z = malloc(4 * n);
    for (int32_t i = 0; i < n; ++i)
      x[i] = i * call;
    EXPECT(one_run(one, &n, (const void *[]){x}, (void *[]){y}) == ONE_OK);
    EXPECT(three_run(three, &n, (const void *[]){x}, (void *[]){z}) == THREE_OK);
    for (int32_t i = 0; i < n; ++i)
      EXPECT(y[i] == x[i] + 7 && z[i] == x[i] + 21);
    free(x);
    free(y);
    free(z);
  }
  return NULL;
}

static void check_errors(void) {
  int32_t x[3] = {1, -2, 3}, y[3];
  const void *inputs[] = {x};
  void *outputs[] = {y};
  int64_t n = 3, too_long = 1 << 21, negative = -1, shape[ONE_MAX_RANK];

  int status = one_run(one, &n, inputs, outputs);
  EXPECT(status >= ONE_FIRST_VALUE_ERROR);
  EXPECT(strcmp(one_status_message(status), "node 'step 0': a value is negative") == 0);
  status = one_run(one, &too_long, inputs, outputs);
  EXPECT(status == ONE_FIRST_SIZE_ERROR && strstr(one_status_message(status), "at most"));
  EXPECT(one_output_shape(&too_long, 0, shape) == ONE_FIRST_SIZE_ERROR);
  EXPECT(one_output_shape(&n, 0, shape) == ONE_OK && shape[0] == 3);

  EXPECT(one_output_shape(&n, 1, shape) == ONE_INVALID_ARGUMENT);
  EXPECT(one_input_shape(&n, -1, shape) == ONE_INVALID_ARGUMENT);
  EXPECT(one_run(one, &negative, inputs, outputs) == ONE_INVALID_ARGUMENT);
  EXPECT(one_run(NULL, &n, inputs, outputs) == ONE_INVALID_ARGUMENT);
  EXPECT(one_run(one, NULL, inputs, outputs) == ONE_INVALID_ARGUMENT);
  EXPECT(one_run(one, &n, NULL, outputs) == ONE_INVALID_ARGUMENT);
  EXPECT(one_run(one, &n, inputs, (void *[]){NULL}) == ONE_INVALID_ARGUMENT);
  EXPECT(strcmp(one_status_message(-1), "unknown status") == 0);
  EXPECT(strcmp(one_status_message(1000), "unknown status") == 0);
}

int main(void) {
  EXPECT(one_create(-1, &one) == ONE_INVALID_ARGUMENT && !one);
  EXPECT(one_create(1, NULL) == ONE_INVALID_ARGUMENT);
  EXPECT(one_create(0, &one) == ONE_OK);
  EXPECT(three_create(3, &three) == THREE_OK);

  fesetround(FE_UPWARD);
  check_errors();
  EXPECT(fegetround() == FE_UPWARD);

  pthread_t callers[CALLERS];
  for (intptr_t i = 0; i < CALLERS; ++i)
    EXPECT(pthread_create(&callers[i], NULL, call_both, (void *)i) == 0);
  for (int i = 0; i < CALLERS; ++i)
    pthread_join(callers[i], NULL);

  one_destroy(one);
  one_destroy(NULL);
  three_destroy(three);
  puts("passed");
  return 0;
}
