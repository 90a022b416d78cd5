/* Stands in for Python under an emulator, to test the loader's work for another architecture.

   Without arguments, prints the addresses of the C library's functions. Otherwise runs an image
   that was linked for them:  run_image IMAGE BASE TABLE KERNELS PLAN WEIGHTS
   with 16 images of 8 by 8 floats on standard input, and as many bytes on standard output. */

#include "runtime/abi.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHOW(function) printf("%s %p\n", #function, (void *)function)

static void *address(const char *text) { return (void *)strtoull(text, NULL, 0); }

int main(int argc, char **argv) {
  if (argc == 1) {
    SHOW(memcpy), SHOW(memmove), SHOW(memset), SHOW(fmodf), SHOW(fmod), SHOW(fma);
    return 0;
  }
  int image = open(argv[1], O_RDONLY);
  if (mmap(address(argv[2]), lseek(image, 0, SEEK_END), PROT_READ | PROT_EXEC,
           MAP_PRIVATE | MAP_FIXED, image, 0) == MAP_FAILED)
    return 10;
  static float input[1024], output[1024];
  if (fread(input, sizeof input, 1, stdin) != 1)
    return 11;
  qnn_program program = {address(argv[3]), address(argv[4]), address(argv[5]), address(argv[6])};
  qnn_call call = {.registers = calloc(program.table->registers, sizeof(int64_t)),
                   .tensors = (void *[]){input, output},
                   .memory_limit = INT64_MAX};
  qnn_executor *executor = qnn_create_executor(2);
  qnn_begin(&program, &call);
  bool failed = !qnn_bind(&program, &call, 0, (int64_t[]){16, 1, 8, 8}) ||
                qnn_plan_call(&program, &call) || qnn_run(executor, &program, &call);
  qnn_destroy_executor(executor);
  fwrite(output, sizeof output, 1, stdout);
  return failed;
}
