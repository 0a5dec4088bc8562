#include "core/base/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "core/base/error.h"

namespace infer_dist {
namespace {

std::string system_reason() { return std::generic_category().message(errno); }

template <typename Call>
auto despite_signals(const Call& call) {
  while (true) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

}  // namespace

File::File(std::filesystem::path path, Mode mode) : path_(std::move(path)) {
  const int flags = mode == Mode::read ? O_RDONLY : O_RDWR | O_CREAT | (mode == Mode::create ? O_TRUNC : 0);
  descriptor_ = despite_signals([&] { return open(path_.c_str(), flags | O_CLOEXEC, 0666); });
  if (descriptor_ < 0) throw InputError("cannot open {}: {}", path_.string(), system_reason());
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

int64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0)
    throw InputError("cannot read {}: {}", path_.string(), system_reason());
  return status.st_size;
}

void File::read_at(int64_t offset, void* destination, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = despite_signals([&] {
      return pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
    });
    if (count < 0) throw InputError("cannot read {}: {}", path_.string(), system_reason());
    if (count == 0) throw InputError("{} ends before byte {}", path_.string(), offset + bytes);
    done += count;
  }
}

void File::write_at(int64_t offset, const void* source, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = despite_signals([&] {
      return pwrite(descriptor_, static_cast<const char*>(source) + done, bytes - done, offset + done);
    });
    if (count < 0) throw Error("cannot write {}: {}", path_.string(), system_reason());
    done += count;
  }
}

int64_t File::read_some(void* destination, int64_t bytes) const {
  const ssize_t count = despite_signals([&] { return read(descriptor_, destination, bytes); });
  if (count < 0) throw InputError("cannot read {}: {}", path_.string(), system_reason());
  return count;
}

void File::truncate(int64_t bytes) const {
  if (despite_signals([&] { return ftruncate(descriptor_, bytes); }) != 0) {
    throw Error("cannot resize {}: {}", path_.string(), system_reason());
  }
}

void File::sync() const {
  // EINVAL: the file system has nothing to sync for this kind of file.
  if (despite_signals([&] { return fsync(descriptor_); }) != 0 && errno != EINVAL) {
    throw Error("cannot write {}: {}", path_.string(), system_reason());
  }
}

std::string read_file(const std::filesystem::path& path) {
  const File file(path, File::Mode::read);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (const int64_t count = file.read_some(block.data(), block.size()))
    contents.append(block.data(), count);
  return contents;
}

void rename_durably(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    throw Error("cannot rename {} to {}: {}", from.string(), to.string(), system_reason());
  }
  File(std::filesystem::absolute(to).parent_path(), File::Mode::read).sync();
}

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path temporary = fmt::format("{}.{}.tmp", path.string(), getpid());
  try {
    const File file(temporary, File::Mode::create);
    file.write_at(0, contents.data(), static_cast<int64_t>(contents.size()));
    file.sync();
    rename_durably(temporary, path);
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
}

void write_in_place(const std::string& path, const std::string& text) {
  std::ofstream file(path);
  file << text;
  file.close();
  if (!file) throw InputError("cannot write {}: {}", path, std::generic_category().message(errno));
}

void allow_descriptors(int64_t more) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return;
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur + more, limit.rlim_max);
  static_cast<void>(setrlimit(RLIMIT_NOFILE, &limit));
}

}  // namespace infer_dist
