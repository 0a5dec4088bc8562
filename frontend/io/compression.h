#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/file.h"

// Streaming decompression of a job's input and compression of its output, both through libarchive.

struct archive;

namespace infer_dist::frontend {

// Decompresses zstd, xz and bzip2, and passes all other bytes through unchanged. That includes gzip, which
// InputDecoder inflates with zlib: libarchive does not verify gzip's checksum, so a flipped bit would
// silently change a prompt.
class Decompressor {
 public:
  // Returns the source's next bytes, which stay valid until it is called again. Empty at the end.
  using Source = std::function<std::string_view()>;

  // `name` identifies the source in error messages.
  Decompressor(Source source, std::string name);
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  // Returns the next bytes, which stay valid until the next call, or an empty view at the end. Throws
  // InputError if the data is corrupt or truncated.
  std::string_view read();

 private:
  // Sets up libarchive and reads the header. Returns libarchive's status code.
  int open();
  std::string_view take_from_source();

  Source source_;
  std::string name_;
  int64_t source_bytes_ = 0;
  bool source_ended_ = false;
  // Rethrown later, since an exception must not unwind libarchive's C frames.
  std::exception_ptr source_failure_;
  bool ended_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

// Writes text to a new, empty file, compressed as the extension of `name` asks: .gz, .zst, .xz, .bz2, or else
// not at all.
class Compressor {
 public:
  // Throws InputError if this system's libarchive cannot write the compression that `name` asks for.
  static void check_support(const std::filesystem::path& name);
  // The file name in lower case and without its compression extension: "R.jsonl.GZ" gives "r.jsonl".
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

}  // namespace infer_dist::frontend
