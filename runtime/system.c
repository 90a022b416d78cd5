#include "runtime/system.h"

#include "runtime/abi.h"

#include <sched.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t qnn_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }

int64_t qnn_coarse_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }

int64_t qnn_allowed_cores(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? qnn_max(CPU_COUNT(&allowed), 1) : 1;
}

int64_t qnn_physical_memory(void) {
  struct sysinfo system;
  if (sysinfo(&system) != 0)
    return INT64_MAX;
  return (int64_t)((system.totalram + system.totalswap) * system.mem_unit);
}

void qnn_read_cpu_words(uint32_t words[QNN_CPU_WORDS]) {
  memset(words, 0, QNN_CPU_WORDS * sizeof *words);
#if defined(__x86_64__)
  uint32_t unused, last_subleaf = 0;
  __get_cpuid_count(1, 0, &unused, &unused, &words[0], &unused);
  __get_cpuid_count(7, 0, &last_subleaf, &words[1], &words[2], &words[QNN_TILE_WORD]);
  if (last_subleaf >= 1)
    __get_cpuid_count(7, 1, &words[3], &unused, &unused, &unused);
  if (words[0] & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(words[4]), "=d"(unused) : "c"(0));
#else
  enum { SECOND_CAPABILITIES = 26 }; /* AT_HWCAP2, which old headers lack */
  words[0] = (uint32_t)getauxval(AT_HWCAP);
  words[1] = (uint32_t)getauxval(SECOND_CAPABILITIES);
#endif
}

int qnn_request_tiles(void) {
#if defined(__x86_64__)
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* old headers lack these too */
  return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
  return 0;
#endif
}
