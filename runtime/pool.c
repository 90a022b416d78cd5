/* For each step the leader gives every thread a contiguous share of the tasks. A thread claims its
   share from the front in shrinking chunks, and then claims from the back of the others' shares.
   The step is over when every task is finished, so the leader never waits for a worker that is
   asleep or has no core: it takes that worker's share itself.

   A thread reads a step's description only while it holds unfinished tasks of it, and during that
   time the leader cannot move on. So a late thread needs no epoch: whatever it manages to claim
   belongs to the current step.

   A waiting thread spins at first, then offers its core to others between looks, and a worker
   finally sleeps. */

#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A round takes some tens of nanoseconds. Yielding can hand the core to another program for
   milliseconds, so threads outwait a typical step first, unless they compete with each other. */
enum { ROUNDS_OF_SPINNING = 8192, ROUNDS_WHEN_CROWDED = 128 };
/* Long enough to bridge the Python between two calls, which saves the second a wake-up. */
enum { AWAKE_NS = 1000000 };
enum { GRAINS_PER_SHARE = 16 };

/* All that a worker needs to start on a step arrives in the one cache line on which it spins. */
typedef struct {
  /* The first task in the low half, and the end in the high half. */
  alignas(QNN_LINE_PAIR) _Atomic uint64_t unclaimed;
  qnn_kernel *kernel;
  const int64_t *bindings;
  _Atomic int64_t grain; /* the fewest tasks worth claiming */
  qnn_frame *frame;
  qnn_pool *pool;
  pthread_t thread;
} qnn_share;

/* Fields are grouped by who writes them, and when. */
struct qnn_pool {
  int64_t threads; /* with the leader */
  pid_t process;   /* in which the workers live: a fork copies the pool but not its threads */
  qnn_pool *inherited;
  int64_t patience; /* the rounds for which a waiting thread spins */
  atomic_bool stopping, any_asleep;

  alignas(QNN_LINE_PAIR) atomic_bool led;
  uint64_t expected; /* the value that `finished` has between steps */

  alignas(QNN_LINE_PAIR) _Atomic uint64_t finished; /* tasks ever finished by workers */
  _Atomic int32_t error;                            /* the highest of this step */

  alignas(QNN_LINE_PAIR) pthread_mutex_t mutex;
  pthread_cond_t woken;
  qnn_share shares[];
};

static int64_t first_of(uint64_t range) { return (int64_t)(range & 0xffffffff); }
static int64_t end_of(uint64_t range) { return (int64_t)(range >> 32); }
static uint64_t range_of(int64_t first, int64_t end) {
  return (uint64_t)end << 32 | (uint64_t)first;
}

static bool has_tasks(qnn_share *share) {
  uint64_t range = atomic_load_explicit(&share->unclaimed, memory_order_relaxed);
  return first_of(range) != end_of(range);
}

static bool is_stopping(qnn_pool *pool) {
  return atomic_load_explicit(&pool->stopping, memory_order_relaxed);
}

/* Waits a moment, as one round of a wait. Returns whether it gave up the core. */
static bool back_off(const qnn_pool *pool, int64_t round) {
  if (round < pool->patience) {
    qnn_relax();
    return false;
  }
  sched_yield();
  return true;
}

static void sleep_until_woken(qnn_pool *pool, qnn_share *share) {
  pthread_mutex_lock(&pool->mutex);
  atomic_store_explicit(&pool->any_asleep, true, memory_order_relaxed);
  atomic_thread_fence(memory_order_seq_cst);
  if (!has_tasks(share) && !is_stopping(pool))
    pthread_cond_wait(&pool->woken, &pool->mutex);
  pthread_mutex_unlock(&pool->mutex);
}

static void wake_workers(qnn_pool *pool) {
  pthread_mutex_lock(&pool->mutex);
  atomic_store_explicit(&pool->any_asleep, false, memory_order_relaxed);
  pthread_mutex_unlock(&pool->mutex);
  pthread_cond_broadcast(&pool->woken);
}

/* Returns true once the share has tasks, or false if the pool is stopping. */
static bool wait_for_work(qnn_pool *pool, qnn_share *share) {
  int64_t bedtime = INT64_MAX;
  for (int64_t round = 0; !has_tasks(share); ++round) {
    if (!back_off(pool, round))
      continue;
    if (is_stopping(pool))
      return false;
    int64_t now = qnn_nanoseconds();
    bedtime = qnn_min(bedtime, now + AWAKE_NS);
    if (now >= bedtime) {
      sleep_until_woken(pool, share);
      bedtime = INT64_MAX;
    }
  }
  return true;
}

static void record_error(qnn_pool *pool, int32_t error) {
  int32_t known = 0;
  while (known < error &&
         !atomic_compare_exchange_weak_explicit(&pool->error, &known, error, memory_order_relaxed,
                                                memory_order_relaxed)) {
  }
}

/* Claims and runs chunks of the owner's share until none is left. Returns how many tasks it ran. */
static int64_t drain(qnn_pool *pool, int64_t thread, int64_t owner) {
  qnn_share *share = &pool->shares[owner];
  for (int64_t count = 0, slice = QNN_FIRST_SLICE;;) {
    uint64_t range = atomic_load_explicit(&share->unclaimed, memory_order_relaxed);
    int64_t first = first_of(range), end = end_of(range), left = end - first;
    if (left == 0)
      return count;
    /* The grain may be that of another step, so it is only a hint. */
    int64_t grain = atomic_load_explicit(&share->grain, memory_order_relaxed);
    int64_t chunk = qnn_min(qnn_max(left - left / 2, grain), left);
    int64_t begin = thread == owner ? first : end - chunk;
    uint64_t rest = thread == owner ? range_of(first + chunk, end) : range_of(first, begin);
    if (!atomic_compare_exchange_strong_explicit(&share->unclaimed, &range, rest,
                                                 memory_order_acquire, memory_order_relaxed))
      continue;
    record_error(pool, qnn_run_tasks(share->kernel, share->bindings, share->frame, thread, begin,
                                     begin + chunk, &slice));
    count += chunk;
  }
}

/* Drains the other threads' shares, starting with the next. Returns how many tasks it ran. */
static int64_t steal(qnn_pool *pool, int64_t thread) {
  int64_t count = 0;
  for (int64_t ahead = thread + 1; ahead < thread + pool->threads; ++ahead)
    count += drain(pool, thread, ahead < pool->threads ? ahead : ahead - pool->threads);
  return count;
}

static void report(qnn_pool *pool, int64_t tasks) {
  if (tasks)
    atomic_fetch_add_explicit(&pool->finished, (uint64_t)tasks, memory_order_release);
}

static void *work(void *argument) {
  qnn_share *share = argument;
  qnn_pool *pool = share->pool;
  int64_t thread = share - pool->shares;
  qnn_set_float_mode(QNN_DEFAULT_FLOAT_MODE);
  while (wait_for_work(pool, share)) {
    /* If the leader was first, nothing has ordered this thread after the pool's start. */
    (void)atomic_load_explicit(&share->unclaimed, memory_order_acquire);
    /* Reporting before looking at the other shares lets the leader go on sooner. */
    report(pool, drain(pool, thread, thread));
    report(pool, steal(pool, thread));
  }
  return NULL;
}

int32_t qnn_lead_step(qnn_pool *pool, qnn_kernel *kernel, const int64_t *bindings, qnn_frame *frame,
                      int64_t tasks) {
  int64_t even = tasks / pool->threads, left_over = tasks % pool->threads;
  int64_t grain = qnn_max(even / GRAINS_PER_SHARE, 1);
  for (int64_t thread = 0, begin = 0; thread < pool->threads; ++thread) {
    /* The leader starts first, so it is the first to get one of the tasks left over. */
    int64_t end = begin + even + (thread < left_over);
    qnn_share *share = &pool->shares[thread];
    share->kernel = kernel;
    share->bindings = bindings;
    share->frame = frame;
    atomic_store_explicit(&share->grain, grain, memory_order_relaxed);
    atomic_store_explicit(&share->unclaimed, range_of(begin, end), memory_order_release);
    begin = end;
  }

  /* Pairs with the fence in sleep_until_woken: a worker sees its share or we see it asleep. */
  atomic_thread_fence(memory_order_seq_cst);
  if (atomic_load_explicit(&pool->any_asleep, memory_order_relaxed))
    wake_workers(pool);

  int64_t by_leader = drain(pool, 0, 0);
  by_leader += steal(pool, 0);
  pool->expected += (uint64_t)(tasks - by_leader);
  for (int64_t round = 0;
       atomic_load_explicit(&pool->finished, memory_order_acquire) != pool->expected; ++round)
    if (back_off(pool, round))
      qnn_is_interrupted(frame);

  int32_t error = atomic_load_explicit(&pool->error, memory_order_relaxed);
  if (error)
    atomic_store_explicit(&pool->error, 0, memory_order_relaxed);
  return error;
}

bool qnn_try_to_lead(qnn_pool *pool) {
  bool led = false;
  return atomic_compare_exchange_strong_explicit(&pool->led, &led, true, memory_order_acquire,
                                                 memory_order_relaxed);
}

void qnn_stop_leading(qnn_pool *pool) {
  atomic_store_explicit(&pool->led, false, memory_order_release);
}

/* The pool has fewer threads if the system refuses some. */
static qnn_pool *start_pool(int64_t threads, pid_t process, qnn_pool *inherited) {
  size_t bytes = sizeof(qnn_pool) + (size_t)threads * sizeof(qnn_share);
  qnn_pool *pool = aligned_alloc(QNN_LINE_PAIR, bytes);
  if (!pool)
    return NULL;
  memset(pool, 0, bytes);
  pool->process = process;
  pool->inherited = inherited;
  pool->patience = threads > qnn_allowed_cores() ? ROUNDS_WHEN_CROWDED : ROUNDS_OF_SPINNING;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->woken, NULL);
  for (pool->threads = 1; pool->threads < threads; ++pool->threads) {
    qnn_share *share = &pool->shares[pool->threads];
    share->pool = pool;
    if (pthread_create(&share->thread, NULL, work, share) != 0)
      break;
  }
  return pool;
}

static void stop_workers(qnn_pool *pool) {
  atomic_store(&pool->stopping, true);
  wake_workers(pool);
  for (int64_t thread = 1; thread < pool->threads; ++thread)
    pthread_join(pool->shares[thread].thread, NULL);
  pthread_cond_destroy(&pool->woken);
  pthread_mutex_destroy(&pool->mutex);
}

qnn_pool *qnn_find_pool(_Atomic(qnn_pool *) *home, int64_t threads) {
  pid_t process = getpid();
  qnn_pool *known = atomic_load_explicit(home, memory_order_acquire);
  if (known && known->process == process)
    return known;
  qnn_pool *started = start_pool(threads, process, known);
  if (!started || atomic_compare_exchange_strong_explicit(
                      home, &known, started, memory_order_acq_rel, memory_order_acquire))
    return started;
  stop_workers(started);
  free(started);
  return known;
}

void qnn_free_pools(qnn_pool *newest) {
  if (newest && newest->process == getpid())
    stop_workers(newest);
  for (qnn_pool *pool = newest, *inherited; pool; pool = inherited) {
    inherited = pool->inherited;
    free(pool);
  }
}
