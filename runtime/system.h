/* What the run-time needs from Linux and from the CPU. */

#ifndef QNN_RUNTIME_SYSTEM_H
#define QNN_RUNTIME_SYSTEM_H

#include <stdint.h>

/* CPUs fetch cache lines in pairs, so this is how far apart the data of two threads must be. */
enum { QNN_LINE_PAIR = 128 };

int64_t qnn_nanoseconds(void);
/* Up to 10 ms behind, and several times cheaper. */
int64_t qnn_coarse_nanoseconds(void);
int64_t qnn_allowed_cores(void);

/* `alignment` is a power of two. */
static inline int64_t qnn_round_up(int64_t value, int64_t alignment) {
  return (value + alignment - 1) & -alignment;
}

static inline int64_t qnn_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t qnn_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* The default floating-point mode rounds to nearest, keeps subnormals and has no traps. */
#if defined(__x86_64__)

enum { QNN_DEFAULT_FLOAT_MODE = 0x1f80 };

static inline uint64_t qnn_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void qnn_set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
static inline void qnn_relax(void) { __builtin_ia32_pause(); }

#elif defined(__aarch64__)

enum { QNN_DEFAULT_FLOAT_MODE = 0 };

static inline uint64_t qnn_float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void qnn_set_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

/* `yield` does nothing on most cores, whereas `isb` waits for a few dozen cycles. */
static inline void qnn_relax(void) { __asm__ volatile("isb"); }

#else
#error "qnn runs on x86-64 and AArch64"
#endif

#endif /* QNN_RUNTIME_SYSTEM_H */
