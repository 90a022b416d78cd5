/* The kernels of handwritten.py in C, so that sanitizers see what they read and write. */

#include "runtime/abi.h"

#if defined(__SANITIZE_THREAD__)
#include <string.h>
#include <sys/mman.h>

/* ThreadSanitizer does not see the real one move pages, and then blames their next user. */
void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...) {
  (void)flags;
  void *moved = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (moved != MAP_FAILED) {
    memcpy(moved, old, old_bytes);
    munmap(old, old_bytes);
  }
  return moved;
}
#endif

#define KERNEL(name)                                                                               \
  static int32_t name(char *const *bases, const int64_t *bindings, const int64_t *sizes,           \
                      char *scratch, int64_t begin, int64_t end)
#define BUFFER(index) ((int32_t *)(bases[bindings[2 * (index)]] + bindings[2 * (index) + 1]))

KERNEL(mirror) {
  volatile int32_t *held = (int32_t *)scratch;
  int32_t error = 0;
  for (int64_t i = begin; i < end; ++i) {
    *held = BUFFER(0)[sizes[0] - 1 - i];
    error |= (BUFFER(1)[i] = *held) < 0;
  }
  return error;
}

KERNEL(add) {
  (void)sizes, (void)scratch;
  for (int64_t i = begin; i < end; ++i)
    BUFFER(1)[i] += *BUFFER(0);
  return 0;
}

KERNEL(append) {
  (void)scratch;
  for (int64_t i = begin; i < end; ++i)
    BUFFER(1)[sizes[1] + i] = BUFFER(0)[i];
  return 0;
}

/* Its scratch has room for every task. */
KERNEL(copy) {
  (void)sizes;
  for (int64_t i = begin; i < end; ++i)
    BUFFER(1)[i] = ((volatile int32_t *)scratch)[i] = BUFFER(0)[i];
  return 0;
}

qnn_kernel *const qnn_kernels[] = {mirror, add, append, copy, copy};
