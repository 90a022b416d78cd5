// Preloaded into a process, makes an x86 CPU report nothing newer than AVX2. Linux turns each CPUID
// instruction into a signal, and the handler answers it.

#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// The bits of leaf 7 for AVX-512, AMX, AVX-VNNI and their extensions.
static const unsigned newerInEbx = 0xdc230000, newerInEcx = 0x5842, newerInEdx = 0x3c0010c;

static void allowCpuid(int allowed) { syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *cause, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const unsigned char *instruction = (const unsigned char *)registers[REG_RIP];
  if (cause->si_code != SI_KERNEL || instruction[0] != 0x0f || instruction[1] != 0xa2) {
    signal(number, SIG_DFL); // a real fault, which now happens again
    return;
  }
  unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], eax, ebx, ecx, edx;
  allowCpuid(1);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  allowCpuid(0);
  if (leaf == 7 && subleaf == 0) {
    ebx &= ~newerInEbx;
    ecx &= ~newerInEcx;
    edx &= ~newerInEdx;
  } else if (leaf == 7) {
    eax = ebx = ecx = edx = 0;
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
  struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, 0);
  allowCpuid(0);
}
