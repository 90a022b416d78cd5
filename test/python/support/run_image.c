/* Stands in for Python under an emulator, to test the loader's work for another architecture.

   Without arguments, prints the addresses of the C library's functions. Otherwise runs an image
   that was linked for them:  run_image IMAGE BASE RUNTIME TABLE KERNELS PLAN WEIGHTS N
   with 4096 bytes of input on standard input, and as many of output on standard output. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SHOW(function) printf("%s %p\n", #function, (void *)function)

struct runtime {
  void *(*create)(int64_t);
  void (*destroy)(void *);
  int32_t (*check)(void *, void *);
  int32_t (*run)(void *, void *, void *);
};

static void *address(const char *text) { return (void *)strtoull(text, NULL, 0); }

int main(int argc, char **argv) {
  if (argc == 1) {
    SHOW(aligned_alloc), SHOW(calloc), SHOW(malloc), SHOW(free), SHOW(mmap), SHOW(munmap);
    SHOW(madvise), SHOW(memcpy), SHOW(memmove), SHOW(memset), SHOW(clock_gettime), SHOW(getpid);
    SHOW(fmodf), SHOW(fmod), SHOW(fma), SHOW(sched_yield), SHOW(pthread_create), SHOW(pthread_join);
    SHOW(pthread_mutex_init), SHOW(pthread_mutex_destroy), SHOW(pthread_mutex_lock);
    SHOW(pthread_mutex_unlock), SHOW(pthread_cond_init), SHOW(pthread_cond_destroy);
    SHOW(pthread_cond_wait), SHOW(pthread_cond_broadcast);
    SHOW(sched_getaffinity);
    return 0;
  }
  int image = open(argv[1], O_RDONLY);
  if (mmap(address(argv[2]), lseek(image, 0, SEEK_END), PROT_READ | PROT_EXEC,
           MAP_PRIVATE | MAP_FIXED, image, 0) == MAP_FAILED)
    return 10;
  struct runtime *runtime = ((struct runtime * (*)(uint32_t)) address(argv[3]))(1);
  static float input[1024], output[1024];
  if (fread(input, sizeof input, 1, stdin) != 1)
    return 11;
  int64_t size = atoll(argv[8]);
  void *program[] = {address(argv[4]), address(argv[5]), address(argv[6]), address(argv[7])};
  void *inputs[] = {input}, *outputs[] = {output}, *call[6] = {&size, inputs, outputs};
  void *executor = runtime->create(2);
  int status = runtime->run(executor, program, call);
  runtime->destroy(executor);
  fwrite(output, sizeof output, 1, stdout);
  return status;
}
