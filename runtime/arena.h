/* The memory of calls and of streams. */

#ifndef QNN_RUNTIME_ARENA_H
#define QNN_RUNTIME_ARENA_H

#include "runtime/abi.h"

#include <stdatomic.h>

/* No system grants more, and a great many such sizes add up without overflow. */
#define QNN_ADDRESS_SPACE (INT64_C(1) << 48)

/* Pages that only grow. All zeros is an empty block. */
typedef struct {
  char *memory; /* the aligned part of the mapping */
  int64_t capacity;
  int64_t used; /* the most that was asked for */
  char *mapping;
  int64_t mapped;
} qnn_block;

/* Both take 0 to QNN_ADDRESS_SPACE bytes, and return false if memory is short. The first may lose
   the content; the second keeps it, even if it fails. */
bool qnn_reserve_block(qnn_block *, int64_t bytes);
bool qnn_grow_block(qnn_block *, int64_t bytes);

struct qnn_cache {
  int64_t count;
  qnn_block blocks[];
};

/* An arena holds the intermediate tensors of one call and is kept for the next. An executor has as
   many as it has had concurrent callers, in a list that only grows. No lock guards the list, so a
   fork cannot leave it locked. */
typedef struct qnn_arena {
  struct qnn_arena *next;
  atomic_bool busy;
  qnn_block planned; /* all whose size is known before the first step */
  qnn_block scratch; /* for steps that need more than was planned */
  qnn_block *blocks;
  int64_t block_count;
} qnn_arena;

/* Returns an arena with that many blocks which no other call is using, or null. */
qnn_arena *qnn_acquire_arena(_Atomic(qnn_arena *) *list, int64_t blocks);
void qnn_release_arena(qnn_arena *);
void qnn_free_arenas(qnn_arena *first);

#endif /* QNN_RUNTIME_ARENA_H */
