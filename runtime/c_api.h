/* The functions of an exported library, which its generated header documents. The exporter puts the
   model's prefix in place of `qnn_api`. */

#ifndef QNN_RUNTIME_C_API_H
#define QNN_RUNTIME_C_API_H

#include "runtime/abi.h"

#include <stddef.h>

extern __attribute__((visibility("hidden"))) const qnn_export qnn_exported;

enum {
  QNN_API_OK,
  QNN_API_INVALID_ARGUMENT,
  QNN_API_OUT_OF_MEMORY,
  QNN_API_UNSUPPORTED_CPU,
  QNN_API_FIRST_SIZE_ERROR
};

/* The shape has room for the model's highest rank. */
typedef struct {
  void *data;
  size_t capacity;
  int64_t shape[];
} qnn_api_buffer;

typedef struct {
  int input, output;
} qnn_api_pair;

typedef struct qnn_api_stream qnn_api_stream;

#pragma GCC visibility push(default)
int qnn_api_create(int threads, qnn_executor **);
void qnn_api_destroy(qnn_executor *);
int qnn_api_input_shape(const int64_t *sizes, int index, int64_t *shape);
int qnn_api_output_shape(const int64_t *sizes, int index, int64_t *shape);
int qnn_api_run(qnn_executor *, const int64_t *sizes, const void *const *inputs,
                void *const *outputs);
int qnn_api_run_into(qnn_executor *, const int64_t *sizes, const void *const *inputs,
                     qnn_api_buffer *outputs);
const char *qnn_api_status_message(int status);

int qnn_api_stream_create(qnn_executor *, const qnn_api_pair *, int count, qnn_api_stream **);
int qnn_api_stream_copy(const qnn_api_stream *, qnn_api_stream **);
int qnn_api_stream_run(qnn_api_stream *, const int64_t *sizes, const void *const *inputs,
                       qnn_api_buffer *outputs);
void qnn_api_stream_reset(qnn_api_stream *);
void qnn_api_stream_destroy(qnn_api_stream *);
#pragma GCC visibility pop

/* The rest is what streams share with plain calls. */

/* A call whose outputs go to buffers. */
typedef struct {
  qnn_call call;
  qnn_api_buffer **outputs;
} qnn_api_call;

/* Allocates the call's lists and binds the caller's sizes. Whatever it returns, close the call. */
int qnn_open_call(qnn_api_call *, const int64_t *sizes);
void qnn_close_call(qnn_api_call *);
/* Plans and runs a call whose inputs and output buffers are set. */
int qnn_run_into_buffers(qnn_executor *, qnn_api_call *);

qnn_api_buffer *qnn_buffer_at(qnn_api_buffer *list, int64_t index);
/* Gives a buffer a port's shape and room for it, with any content. Returns its bytes, or -1. */
int64_t qnn_fit_buffer(qnn_api_buffer *, const qnn_call *, int64_t port);

#endif /* QNN_RUNTIME_C_API_H */
