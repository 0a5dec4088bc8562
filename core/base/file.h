#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace infer_dist {

// An open file. Every failure is thrown with the path and the system's reason: as InputError when a
// file cannot be opened or read, as Error when it cannot be written.
class File {
 public:
  enum class Mode {
    read,
    create,  // read and write, emptied first
    update,  // read and write, created when missing
  };

  File(std::filesystem::path path, Mode mode);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  int64_t size() const;

  // These two transfer all of the bytes, or throw. Several threads may read and write at once.
  void read_at(int64_t offset, void* destination, int64_t bytes) const;
  void write_at(int64_t offset, const void* source, int64_t bytes) const;
  // Reads up to `bytes` from the current position, so it works on pipes too. Returns 0 at the end of the
  // file.
  int64_t read_some(void* destination, int64_t bytes) const;

  void truncate(int64_t bytes) const;
  void sync() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

std::string read_file(const std::filesystem::path& path);

// Renames, and syncs the folder so that the new name survives a crash.
void rename_durably(const std::filesystem::path& from, const std::filesystem::path& to);

// Replaces the file atomically: readers see the old contents or the new, never a partial file.
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

// Unlike that, this can write to a pipe or a device. Throws an InputError.
void write_in_place(const std::string& path, const std::string& text);

// Raises the process's limit on open files by `more`, as far as the hard limit allows. A failure is ignored.
void allow_descriptors(int64_t more);

}  // namespace infer_dist
