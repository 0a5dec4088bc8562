#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <string_view>

#include "core/base/error.h"
#include "core/base/file.h"

namespace infer_dist {

// A regular file that is on no disk, so that it is quick and a crash does not leave it behind.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents) {
    if (descriptor_ < 0) throw Error("cannot create a file in memory");
    File(path(), File::Mode::update).write_at(0, contents.data(), std::ssize(contents));
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  std::filesystem::path path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_ = memfd_create("fuzz", 0);
};

}  // namespace infer_dist
