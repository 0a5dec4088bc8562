// Preloaded into a rank, it gives that rank the fault that FAULT names.
//   sleep      At SIGUSR2 the main thread sleeps for good, wherever it is.
//   spin       After SIGUSR2 and a broadcast, the main thread loops for good in its next allocation.
//   memory     That allocation asks for more than any machine has.
//   slow-disk  Every read at an offset takes 80 ms.
//   hung-read  Reads at an offset never return.
//   hung-write Writes to a file whose name has .partial never return.
//   no-locks   flock always succeeds, as it does between the hosts of a Lustre mounted with localflock.
//   wrong-sum  All-reduces give a wrong first element.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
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
  while (is("hung-read")) pause();
  return next(descriptor, buffer, count, offset);
}

static int is_journal(int descriptor) {
  char link[32], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".partial") != NULL;
}

ssize_t pwrite(int descriptor, const void* buffer, size_t count, off_t offset) {
  ssize_t (*next)(int, const void*, size_t, off_t) = dlsym(RTLD_NEXT, "pwrite");
  while (is("hung-write") && is_journal(descriptor)) pause();
  return next(descriptor, buffer, count, offset);
}

int flock(int descriptor, int operation) {
  int (*next)(int, int) = dlsym(RTLD_NEXT, "flock");
  return is("no-locks") ? 0 : next(descriptor, operation);
}
