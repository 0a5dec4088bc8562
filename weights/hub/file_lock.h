#pragma once

#include <sys/file.h>

#include <cerrno>

#include "core/base/file.h"

namespace infer_dist::weights {

enum class LockResult {
  held,
  busy,
  unsupported,  // as on some cluster file systems
};

// Tries to take an exclusive flock, without waiting. The lock lasts until the file is closed or the process
// ends.
inline LockResult try_lock_file(const File& file) {
  if (flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) return LockResult::held;
  return errno == EWOULDBLOCK ? LockResult::busy : LockResult::unsupported;
}

}  // namespace infer_dist::weights
