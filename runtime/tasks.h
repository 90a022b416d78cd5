/* Running a range of a step's tasks on one thread, in a way that the call's host can interrupt. */

#ifndef QNN_RUNTIME_TASKS_H
#define QNN_RUNTIME_TASKS_H

#include "runtime/abi.h"
#include "runtime/system.h"

#include <stdalign.h>
#include <stdatomic.h>

/* What the threads of a call share. */
typedef struct {
  alignas(QNN_LINE_PAIR) char **bases;
  const int64_t *sizes;
  char *scratch; /* that of thread 0 */
  int64_t scratch_distance;
  qnn_call *interruptible; /* the call, if its host may interrupt it */
  atomic_bool cancelled;
  int64_t next_question; /* when to ask the host again; 0 at first */
} qnn_frame;

/* Whether the call is cancelled, after asking the host if that is due. For thread 0 alone. */
bool qnn_is_interrupted(qnn_frame *);

/* How many tasks of a step a thread may run before it first looks at the clock. */
enum { QNN_FIRST_SLICE = 4 };

/* Returns the kernel's error, or 0. Once the call is cancelled, tasks are skipped. `slice` starts
   each step as QNN_FIRST_SLICE, and carries what was learned to the thread's next range. */
int32_t qnn_run_tasks(qnn_kernel *, const int64_t *bindings, qnn_frame *, int64_t thread,
                      int64_t begin, int64_t end, int64_t *slice);

#endif /* QNN_RUNTIME_TASKS_H */
