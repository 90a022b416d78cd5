#include "runtime/tasks.h"

enum { BETWEEN_QUESTIONS_NS = 50000000, SHORT_SLICE_NS = 10000000 };
enum { SLICE_GROWTH = 8 };

static bool is_cancelled(qnn_frame *frame) {
  return atomic_load_explicit(&frame->cancelled, memory_order_relaxed);
}

static void ask_if_due(qnn_frame *frame, int64_t now) {
  if (now < frame->next_question || is_cancelled(frame))
    return;
  int64_t wait = BETWEEN_QUESTIONS_NS;
  if (frame->next_question) {
    if (frame->interruptible->interrupted(frame->interruptible))
      atomic_store_explicit(&frame->cancelled, true, memory_order_relaxed);
    qnn_set_float_mode(QNN_DEFAULT_FLOAT_MODE);
    /* Python answers slowly while its other threads are busy, so it is then asked less often. */
    int64_t taken = qnn_coarse_nanoseconds() - now;
    wait = taken + qnn_min(qnn_max(wait, 50 * taken), 10 * wait);
  }
  frame->next_question = now + wait;
}

bool qnn_is_interrupted(qnn_frame *frame) {
  if (!frame->interruptible)
    return false;
  ask_if_due(frame, qnn_coarse_nanoseconds());
  return is_cancelled(frame);
}

int32_t qnn_run_tasks(qnn_kernel *kernel, const int64_t *bindings, qnn_frame *frame, int64_t thread,
                      int64_t begin, int64_t end, int64_t *slice) {
  char *scratch = frame->scratch + thread * frame->scratch_distance;
  if (is_cancelled(frame))
    return 0;
  if (!frame->interruptible || end - begin <= *slice)
    return kernel(frame->bases, bindings, frame->sizes, scratch, begin, end);

  /* How long a task takes is unknown, so slices grow for as long as they turn out short. */
  int64_t before = qnn_coarse_nanoseconds();
  for (;;) {
    int64_t stop = begin + qnn_min(*slice, end - begin);
    int32_t error = kernel(frame->bases, bindings, frame->sizes, scratch, begin, stop);
    if (error || stop == end)
      return error;
    int64_t now = qnn_coarse_nanoseconds();
    if (thread == 0)
      ask_if_due(frame, now);
    if (is_cancelled(frame))
      return 0;
    if (now - before <= SHORT_SLICE_NS)
      *slice *= SLICE_GROWTH;
    before = now;
    begin = stop;
  }
}
