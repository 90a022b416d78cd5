/* The instructions that need nothing but registers. */

#ifndef QNN_RUNTIME_SIZES_H
#define QNN_RUNTIME_SIZES_H

#include "runtime/abi.h"

/* Runs `code` from instruction `*next` until one fails, goes back, stops or needs memory. Unless it
   fails, `*next` is then the one to run next. */
qnn_status qnn_compute(const qnn_program *, qnn_call *, const qnn_instruction *code, int64_t *next);

/* Whether a size is within the call's memory limit. Any negative number is, and stands for 0. */
bool qnn_fits(const qnn_call *, int64_t bytes);

static inline qnn_status qnn_fail(qnn_call *call, qnn_status status, int64_t message) {
  call->message = message;
  return status;
}

#endif /* QNN_RUNTIME_SIZES_H */
