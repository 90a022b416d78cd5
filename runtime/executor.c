/* Runs the body of a program. */

#include "runtime/arena.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct qnn_executor {
  int64_t threads;
  _Atomic(qnn_pool *) pool;
  _Atomic(qnn_arena *) arenas;
};

/* One call in progress. */
typedef struct {
  qnn_frame frame;
  qnn_executor *executor;
  const qnn_program *program;
  qnn_call *call;
  qnn_arena *arena;
  char **block_bases;
  qnn_pool *pool; /* null until a step has tasks to share */
  bool leads;
  int64_t last_step_ended;
  uint64_t random_state; /* 0 until the first draw */
} qnn_execution;

qnn_executor *qnn_create_executor(int64_t threads) {
  qnn_executor *executor = calloc(1, sizeof *executor);
  if (executor)
    executor->threads = threads;
  return executor;
}

void qnn_destroy_executor(qnn_executor *executor) {
  if (!executor)
    return;
  qnn_free_pools(atomic_load(&executor->pool));
  qnn_free_arenas(atomic_load(&executor->arenas));
  free(executor);
}

/* The room that a region takes. An absurd size becomes one that never fits, yet adds up. */
static int64_t room_for(int64_t bytes) {
  if (bytes == QNN_NO_NUMBER || bytes > QNN_ADDRESS_SPACE)
    return QNN_ADDRESS_SPACE + QNN_LINE_PAIR;
  return qnn_round_up(qnn_max(bytes, 0), QNN_LINE_PAIR);
}

/* One more line pair keeps the scratch of two threads apart even when prefetchers run ahead. */
static int64_t scratch_distance_for(int64_t bytes) { return room_for(bytes) + QNN_LINE_PAIR; }

static qnn_block *block_at(const qnn_execution *run, int64_t index) {
  const qnn_table *table = run->program->table;
  int64_t kept = index - (table->blocks - table->kept_blocks);
  qnn_cache *cache = run->call->cache;
  return cache && kept >= 0 ? &cache->blocks[kept] : &run->arena->blocks[index];
}

/* Lays out the planned memory as [bases, slots, each thread's scratch]. */
static bool lay_out(qnn_execution *run) {
  const qnn_table *table = run->program->table;
  const int64_t *r = run->call->registers, *slots = qnn_words(table, table->slots_at);
  int64_t ports = table->inputs + table->outputs;
  int64_t slots_start = room_for((1 + ports + table->slots + table->blocks) * 8);
  int64_t slots_end = slots_start, distance = scratch_distance_for(r[table->scratch]);
  for (int64_t slot = 0; slot < table->slots; ++slot)
    slots_end = qnn_min(slots_end + room_for(r[slots[slot]]), QNN_ADDRESS_SPACE);
  int64_t total = slots_end + distance * run->executor->threads;
  if (!qnn_fits(run->call, total) || !qnn_reserve_block(&run->arena->planned, total))
    return false;

  char *memory = run->arena->planned.memory, **base = (char **)memory;
  run->frame.bases = base;
  run->frame.scratch = memory + slots_end;
  run->frame.scratch_distance = distance;
  *base++ = (char *)run->program->weights;
  for (int64_t port = 0; port < ports; ++port)
    *base++ = run->call->tensors[port];
  for (int64_t slot = 0, at = slots_start; slot < table->slots; ++slot) {
    *base++ = memory + at;
    at += room_for(r[slots[slot]]);
  }
  run->block_bases = base;
  for (int64_t block = 0; block < table->blocks; ++block)
    *base++ = block_at(run, block)->memory;
  return true;
}

static bool resize(qnn_execution *run, int64_t index, int64_t bytes, bool keep) {
  qnn_block *block = block_at(run, index);
  if (!qnn_fits(run->call, bytes) ||
      !(keep ? qnn_grow_block : qnn_reserve_block)(block, qnn_max(bytes, 0)))
    return false;
  /* A store would take the line from the workers' caches in each round of a loop. */
  if (run->block_bases[index] != block->memory)
    run->block_bases[index] = block->memory;
  return true;
}

static void exchange(qnn_execution *run, int64_t a, int64_t b) {
  qnn_block *first = block_at(run, a), *second = block_at(run, b), held = *first;
  *first = *second;
  *second = held;
  run->block_bases[a] = first->memory;
  run->block_bases[b] = second->memory;
}

static bool widen_scratch(qnn_execution *run, int64_t bytes) {
  int64_t distance = scratch_distance_for(bytes), total = distance * run->executor->threads;
  if (distance <= run->frame.scratch_distance)
    return true;
  if (!qnn_fits(run->call, total) || !qnn_reserve_block(&run->arena->scratch, total))
    return false;
  run->frame.scratch = run->arena->scratch.memory;
  run->frame.scratch_distance = distance;
  return true;
}

static bool deliver(qnn_execution *run, int64_t output) {
  const qnn_table *table = run->program->table;
  int64_t port = table->inputs + output;
  if (run->call->cache && qnn_ports(table)[port].kept >= 0)
    return true;
  void *memory = run->call->deliver(run->call, output);
  qnn_set_float_mode(QNN_DEFAULT_FLOAT_MODE);
  run->frame.bases[1 + port] = run->call->tensors[port] = memory;
  return memory != NULL;
}

/* SplitMix64's step and finalizer. */
static uint64_t scramble(uint64_t value) {
  value += UINT64_C(0x9e3779b97f4a7c15);
  value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
  return value ^ value >> 31;
}

/* The seed tells apart calls in one tick of the clock, forked processes, and machines. */
static int64_t draw(qnn_execution *run) {
  static _Atomic uint64_t seeds_made;
  if (!run->random_state) {
    uint64_t seed = scramble(atomic_fetch_add_explicit(&seeds_made, 1, memory_order_relaxed));
    seed = scramble(seed ^ (uint64_t)getpid() << 48 ^ (uintptr_t)run);
    run->random_state = seed ^ (uint64_t)qnn_nanoseconds();
  }
  run->random_state = scramble(run->random_state);
  return (int64_t)(run->random_state >> 17);
}

/* While another caller leads the pool, this one works alone; it asks again at every step. */
static bool can_share(qnn_execution *run, int64_t tasks) {
  qnn_executor *executor = run->executor;
  if (tasks < 2 || tasks > QNN_MOST_SHARED_TASKS || executor->threads < 2)
    return false;
  if (!run->pool)
    run->pool = qnn_find_pool(&executor->pool, executor->threads);
  if (!run->leads && run->pool)
    run->leads = qnn_try_to_lead(run->pool);
  return run->leads;
}

static qnn_status dispatch(qnn_execution *run, int64_t index, int64_t tasks, int64_t macs) {
  const qnn_table *table = run->program->table;
  const qnn_step *step = (const qnn_step *)qnn_words(table, table->steps_at) + index;
  const int64_t *bindings = qnn_words(table, step->bindings);
  qnn_kernel *kernel = run->program->kernels[step->kernel];
  if (tasks == QNN_NO_NUMBER)
    return QNN_OUT_OF_MEMORY;
  int32_t error = 0;
  if (can_share(run, tasks))
    error = qnn_lead_step(run->pool, kernel, bindings, &run->frame, tasks);
  else if (tasks > 0)
    error = qnn_run_tasks(kernel, bindings, &run->frame, 0, 0, tasks, &(int64_t){QNN_FIRST_SLICE});

  if (run->call->profile) {
    qnn_step_profile *totals = &run->call->profile[index];
    int64_t now = qnn_nanoseconds();
    totals->nanoseconds += now - run->last_step_ended;
    totals->runs += 1;
    totals->macs += qnn_max(macs, 0);
    run->last_step_ended = now;
  }
  if (qnn_is_interrupted(&run->frame))
    return QNN_INTERRUPTED;
  run->call->step = index;
  return error ? qnn_fail(run->call, QNN_STEP_FAILED, error - 1) : QNN_OK;
}

static qnn_status execute(qnn_execution *run) {
  const qnn_table *table = run->program->table;
  const qnn_instruction *code = (const qnn_instruction *)qnn_words(table, table->body_at);
  int64_t *r = run->call->registers;
  for (int64_t next = 0;;) {
    qnn_instruction now = code[next++];
    qnn_status status = QNN_OK;
    bool granted = true;
    switch (now.opcode) {
    case QNN_STOP:
      return QNN_OK;
    case QNN_DISPATCH:
      status = dispatch(run, now.a, r[now.b], r[now.c]);
      break;
    case QNN_RESERVE:
    case QNN_GROW:
      granted = resize(run, now.a, r[now.b], now.opcode == QNN_GROW);
      break;
    case QNN_SCRATCH:
      granted = widen_scratch(run, r[now.b]);
      break;
    case QNN_DELIVER:
      granted = deliver(run, now.a);
      break;
    case QNN_EXCHANGE:
      exchange(run, now.a, now.b);
      break;
    case QNN_MEASURE_WORD:
      memcpy(&r[now.a], run->frame.bases[now.b] + now.c, sizeof *r);
      break;
    case QNN_MEASURE_BYTE:
      r[now.a] = (uint8_t)run->frame.bases[now.b][now.c];
      break;
    case QNN_DRAW:
      r[now.a] = draw(run);
      break;
    default: {
      int64_t first = --next;
      status = qnn_compute(run->program, run->call, code, &next);
      if (status == QNN_OK && next <= first && qnn_is_interrupted(&run->frame))
        status = QNN_INTERRUPTED;
    }
    }
    if (!granted)
      return qnn_fail(run->call, QNN_TOO_LARGE, now.c);
    if (status != QNN_OK)
      return status;
  }
}

qnn_status qnn_run(qnn_executor *executor, const qnn_program *program, qnn_call *call) {
  qnn_execution run = {
      .frame = {.sizes = call->registers, .interruptible = call->interrupted ? call : NULL},
      .executor = executor,
      .program = program,
      .call = call,
      .arena = qnn_acquire_arena(&executor->arenas, program->table->blocks),
  };
  if (!run.arena)
    return QNN_OUT_OF_MEMORY;
  qnn_status status = QNN_OUT_OF_MEMORY;
  if (lay_out(&run)) {
    /* Another library may have switched this thread to flushing subnormals, which changes bits. */
    uint64_t float_mode = qnn_float_mode();
    qnn_set_float_mode(QNN_DEFAULT_FLOAT_MODE);
    run.last_step_ended = call->profile ? qnn_nanoseconds() : 0;
    status = execute(&run);
    qnn_set_float_mode(float_mode);
  }
  if (run.leads)
    qnn_stop_leading(run.pool);
  qnn_release_arena(run.arena);
  return status;
}
