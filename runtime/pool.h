/* The thread pool. One caller at a time leads it, as thread 0. */

#ifndef QNN_RUNTIME_POOL_H
#define QNN_RUNTIME_POOL_H

#include "runtime/tasks.h"

#define QNN_MOST_SHARED_TASKS INT64_C(0xffffffff)

typedef struct qnn_pool qnn_pool;

/* Returns this process's pool, which is started on first use, or null if memory is short. */
qnn_pool *qnn_find_pool(_Atomic(qnn_pool *) *home, int64_t threads);
/* Frees a pool, which may be null, and those that it inherited through forks. */
void qnn_free_pools(qnn_pool *newest);

bool qnn_try_to_lead(qnn_pool *);
void qnn_stop_leading(qnn_pool *);
/* Runs a step on all threads, and returns its error or 0. */
int32_t qnn_lead_step(qnn_pool *, qnn_kernel *, const int64_t *bindings, qnn_frame *,
                      int64_t tasks);

#endif /* QNN_RUNTIME_POOL_H */
