/* What the run-time, compiled programs and their hosts agree on. docs/file-format.md explains it,
   and python/qnn/_runtime/table.py writes the table. */

#ifndef QNN_RUNTIME_ABI_H
#define QNN_RUNTIME_ABI_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Buffer i starts at bases[bindings[2 * i]] + bindings[2 * i + 1]. The bases are the weights, the
   inputs, the outputs, the slots and the blocks. Returns 0, or the number of an error from 1. */
typedef int32_t qnn_kernel(char *const *bases, const int64_t *bindings, const int64_t *sizes,
                           char *scratch, int64_t begin, int64_t end);

/* The result of arithmetic that overflows or divides by zero, and of all arithmetic on that. */
#define QNN_NO_NUMBER INT64_MIN

/* `r` is the register file. A message is an index into the model's list of them. */
enum qnn_opcode {
  QNN_STOP,
  QNN_COPY,         /* r[a] = r[b] */
  QNN_ADD,          /* r[a] = r[b] + r[c] */
  QNN_MULTIPLY,     /* likewise */
  QNN_FLOOR_DIVIDE, /* likewise */
  QNN_MINIMUM,      /* likewise */
  QNN_MAXIMUM,      /* likewise */
  QNN_REQUIRE,      /* fails with message c if r[b] is negative */
  QNN_ASSUME,       /* likewise, with a status of its own */
  QNN_FIT,          /* fails with message c if r[b] bytes are past the memory limit */
  QNN_JUMP_UNLESS,  /* goes to instruction a unless r[b] is positive; message c if no number */
  QNN_NATIVE_PLAN,  /* r[a] = plan(r, r + b), for programs of format version 1 */
  /* The rest need memory, so they occur in the body alone. */
  QNN_RESERVE,      /* block a gets r[b] bytes of any content, or else message c */
  QNN_GROW,         /* likewise, keeping its content */
  QNN_SCRATCH,      /* each thread's scratch gets r[b] bytes, or else message c */
  QNN_EXCHANGE,     /* blocks a and b trade their memory */
  QNN_DISPATCH,     /* runs r[b] tasks of step a, which make r[c] multiply-accumulates */
  QNN_MEASURE_WORD, /* r[a] = the int64_t at byte c of base b */
  QNN_MEASURE_BYTE, /* likewise for a uint8_t */
  QNN_DRAW,         /* r[a] = 47 fresh random bits */
  QNN_DELIVER       /* the late output a gets its memory, or else message c */
};

typedef struct {
  int64_t opcode, a, b, c;
} qnn_instruction;

typedef struct {
  int64_t rank, element_bytes;
  int64_t shape; /* where the registers of its dimensions are listed */
  int64_t late;  /* whether some dimensions are -1 until QNN_DELIVER */
  int64_t kept;  /* for a cache that a stream keeps in place, the other port of its pair; else -1 */
} qnn_port;

typedef struct {
  int64_t kernel;
  int64_t bindings; /* where they start */
} qnn_step;

/* The start of a program's table of int64_t. Places count words from there. */
typedef struct {
  int64_t registers; /* the symbols come first */
  int64_t symbols, inputs, outputs, slots, steps;
  int64_t blocks, kept_blocks; /* the kept ones come last */
  int64_t scratch;             /* the register with each thread's bytes of scratch */
  int64_t streaming;           /* the symbol that is 1 while a stream keeps the caches, or -1 */
  int64_t initial_at;          /* each register's first value, which is -1 for an input's symbol */
  int64_t ports_at;            /* the inputs, then the outputs */
  int64_t slots_at;            /* the register with each slot's bytes */
  int64_t steps_at;
  int64_t plan_at;     /* the code that needs only the sizes of the inputs */
  int64_t body_at;     /* the rest of the code */
  int64_t bindings_at; /* those of all steps, up to the end of the table */
} qnn_table;

typedef struct {
  const qnn_table *table;
  qnn_kernel *const *kernels;
  int32_t (*native_plan)(const int64_t *sizes, int64_t *plan); /* null without QNN_NATIVE_PLAN */
  const char *weights;                                         /* aligned to 64 bytes */
} qnn_program;

typedef enum {
  QNN_OK,
  QNN_UNMET_REQUIREMENT, /* see `message` */
  QNN_UNMET_ASSUMPTION,  /* likewise */
  QNN_TOO_LARGE,         /* likewise */
  QNN_STEP_FAILED,       /* `message` is an index into the errors of `step` */
  QNN_OUT_OF_MEMORY,
  QNN_INTERRUPTED,
  QNN_WRONG_SHAPE
} qnn_status;

/* Totals over the times that a step ran. */
typedef struct {
  int64_t nanoseconds, runs, macs;
} qnn_step_profile;

/* A thread pool and arenas, which run any program, from any number of threads. */
typedef struct qnn_executor qnn_executor;
/* The kept blocks of one stream. */
typedef struct qnn_cache qnn_cache;

typedef struct qnn_call {
  int64_t *registers;
  void **tensors; /* the inputs, then the outputs */
  int64_t memory_limit;
  qnn_cache *cache;          /* null unless a stream keeps the caches */
  qnn_step_profile *profile; /* null, or one for each step */
  /* Returns memory for a late output, whose shape the registers now give, or null. */
  void *(*deliver)(struct qnn_call *, int64_t output);
  /* Null, or what the calling thread asks some twenty times a second. */
  bool (*interrupted)(struct qnn_call *);
  void *context;
  int64_t step, message; /* set on failure */
} qnn_call;

/* These return null if memory is short. */
qnn_executor *qnn_create_executor(int64_t threads);
qnn_cache *qnn_create_cache(int64_t kept_blocks);
qnn_cache *qnn_copy_cache(const qnn_cache *);
void qnn_destroy_executor(qnn_executor *);
void qnn_destroy_cache(qnn_cache *);

/* A call takes these four in order. Between the last two, its caller allocates the outputs that are
   not late. */
void qnn_begin(const qnn_program *, qnn_call *);
/* Whether an input may have this shape, given the symbols that are bound already. */
bool qnn_bind(const qnn_program *, qnn_call *, int64_t input, const int64_t *shape);
qnn_status qnn_plan_call(const qnn_program *, qnn_call *);
qnn_status qnn_run(qnn_executor *, const qnn_program *, qnn_call *);

static inline const int64_t *qnn_words(const qnn_table *table, int64_t place) {
  return (const int64_t *)table + place;
}

static inline const qnn_port *qnn_ports(const qnn_table *table) {
  return (const qnn_port *)qnn_words(table, table->ports_at);
}

/* Writes a port's dimensions and returns its bytes, which are negative if unknown or absurd. */
int64_t qnn_shape_of(const qnn_program *, const qnn_call *, int64_t port, int64_t *shape);

/* In bytes, with swap space. */
int64_t qnn_physical_memory(void);

/* The words in which the CPU reports its features, as python/qnn/_support/host.py lists them. */
enum { QNN_CPU_WORDS = 8, QNN_TILE_WORD = 5 };
void qnn_read_cpu_words(uint32_t words[QNN_CPU_WORDS]);
/* Asks Linux to let this process use AMX's tiles. Returns 0 if it refuses. */
int qnn_request_tiles(void);

/* An exported library defines `qnn_exported`, for the C API. Every field takes eight bytes. */
typedef struct {
  qnn_program program;
  const int64_t *cpu_masks;           /* the bits that the code needs in each of the CPU's words */
  const int64_t *size_symbols;        /* the symbol of each of the caller's sizes */
  const int64_t *first_error_of_step; /* as a status */
  const int64_t *usual_outputs;       /* for each input, the output that feeds it, or -1 */
  const int64_t *initial_states;      /* for each input, a variable's place in `bytes`, or -1 */
  const int64_t *status_texts;        /* places in `bytes`; the last is for unknown statuses */
  const char *bytes;
  int64_t sizes, statuses, first_value_error, max_rank;
} qnn_export;

#ifdef __cplusplus
}
#endif

#endif /* QNN_RUNTIME_ABI_H */
