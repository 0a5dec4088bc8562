// Preloaded into a rank, it gives that rank the fault that FAULT names.
//   sleep      At SIGUSR2 the main thread sleeps for good, wherever it is.
//   spin       After SIGUSR2 and a broadcast, the main thread loops for good in its next allocation.
//   memory     That allocation asks for more than any machine has.
//   slow-disk  Every read at an offset takes 80 ms.
//   wrong-sum  All-reduces give a wrong first element.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t signalled;
static _Thread_local int armed;

static int is(const char* fault) { return strcmp(getenv("FAULT"), fault) == 0; }

static void on_signal(int number) {
  signalled = number;
  while (is("sleep")) pause();
}

__attribute__((constructor)) static void set_up(void) { signal(SIGUSR2, on_signal); }

int MPI_Bcast(void* buffer, int count, void* type, int root, void* group) {
  int (*next)(void*, int, void*, int, void*) = dlsym(RTLD_NEXT, "MPI_Bcast");
  const int status = next(buffer, count, type, root, group);
  armed = signalled;
  return status;
}

int MPI_Allreduce(const void* input, void* output, int count, void* type, void* operation, void* group) {
  int (*next)(const void*, void*, int, void*, void*, void*) = dlsym(RTLD_NEXT, "MPI_Allreduce");
  const int status = next(input, output, count, type, operation, group);
  if (is("wrong-sum")) *(char*)output ^= 1;
  return status;
}

// operator new
void* _Znwm(size_t bytes) {
  static void* (*next)(size_t);
  if (next == NULL) next = dlsym(RTLD_NEXT, "_Znwm");
  while (armed && is("spin")) continue;
  const int fail = armed && is("memory");
  if (fail) armed = signalled = 0;
  return next(fail ? (size_t)1 << 60 : bytes);
}

ssize_t pread(int descriptor, void* buffer, size_t count, off_t offset) {
  ssize_t (*next)(int, void*, size_t, off_t) = dlsym(RTLD_NEXT, "pread");
  if (is("slow-disk")) usleep(80000);
  return next(descriptor, buffer, count, offset);
}
