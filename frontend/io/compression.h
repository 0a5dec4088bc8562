#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/file.h"

struct archive;

namespace infer_dist {

// Reads zstd, xz and bzip2 through libarchive, and passes any other bytes on unchanged. That includes gzip,
// which InputDecoder reads with zlib: libarchive does not verify gzip's checksum, so a flipped bit would
// become a changed prompt.
class Decompressor {
 public:
  // Returns the source's next bytes, which stay valid until it is called again. Empty at the end.
  using Source = std::function<std::string_view()>;

  // `name` is the source's, for messages.
  Decompressor(Source source, std::string name);
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  // Valid until the next call. Empty at the end. Damage is an InputError.
  std::string_view read();

 private:
  // Returns libarchive's status.
  int open();
  std::string_view take_from_source();

  Source source_;
  std::string name_;
  int64_t source_bytes_ = 0;
  bool source_ended_ = false;
  std::exception_ptr source_failure_;  // an exception must not pass through libarchive's C code
  bool ended_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

// Writes an empty file in the compression that a name's ending asks for: .gz, .zst, .xz, .bz2 or none.
class Compressor {
 public:
  // Throws InputError if this system's libarchive cannot write that compression.
  static void check_support(const std::filesystem::path& name);
  // `name` without such an ending, and in lower case.
  static std::filesystem::path inner_name(const std::filesystem::path& name);

  Compressor(const File& file, const std::filesystem::path& name);
  Compressor(const Compressor&) = delete;
  Compressor& operator=(const Compressor&) = delete;

  void write(std::string_view text);
  void finish();

 private:
  void require(bool succeeded) const;

  const File& file_;
  int64_t written_ = 0;
  std::exception_ptr file_failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace infer_dist
