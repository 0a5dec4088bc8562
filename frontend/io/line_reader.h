#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/file.h"
#include "frontend/io/input_decoder.h"

namespace infer_dist {

class ByteStream;

// A line that is not blank, without its byte order mark and the white space around it.
struct InputLine {
  int64_t number = 0;  // from 1; blank lines count
  std::string_view text;
  bool too_long = false;      // `text` is then only its beginning
  int64_t position = 0;       // among the lines that are not blank, from 0
  bool unterminated = false;  // it ends its file without a newline
};

// Of the lines read so far. Line endings and byte order marks do not enter the hash; line numbers do.
struct InputDigest {
  int64_t requests = 0;
  int64_t last_line = 0;
  uint64_t hash = 0;

  void add(const InputLine& line);
  bool operator==(const InputDigest&) const = default;
};

// Reads the lines of a file or a pipe, decompressed and through an InputDecoder. Every failure is an
// InputError; an input that is damaged or cut short has no end but that, and its torn line is never returned.
//
// It keeps a hash for each line of a file, so that after `rewind` it never returns a line that has changed.
class LineReader {
 public:
  static constexpr std::chrono::milliseconds no_wait{0};
  static constexpr std::chrono::milliseconds wait_forever{-1};

  // "-" is standard input.
  explicit LineReader(std::filesystem::path path);
  ~LineReader();

  // The next line, which stays valid until `pop`. Null at the end, or when the input has been silent for
  // `patience`. A file that is plainly not JSON, such as Parquet, is refused at its first line.
  const InputLine* peek(std::chrono::milliseconds timeout);
  void pop();
  // After `peek` has found the input silent: returns when there is more of it, or after `patience`.
  void wait(std::chrono::milliseconds timeout) { fill(timeout); }
  bool at_end() const { return exhausted_ && !line_ && begin_ == buffer_.size(); }
  const InputDigest& digest() const { return digest_; }
  // Those read so far, the blank ones included.
  int64_t lines() const { return lines_; }

  bool can_rewind() const { return origin_ >= 0; }
  void rewind();
  // Copies a pipe, of which nothing has been read, to an empty file, and reads that instead.
  void spool(File file);
  // At the end: throws if the file at the path no longer has exactly the lines that were read.
  void require_unchanged();
  [[noreturn]] void fail_as_changed() const;

  const std::string& name() const { return name_; }
  bool is_same_file(const std::filesystem::path& path) const;
  // When a pipe's writer was found to have closed it. Until then, and for a file, the clock's epoch.
  std::chrono::steady_clock::time_point pipe_end() const;

 private:
  // Appends to the buffer or sets `exhausted_`. False when nothing came in time.
  bool fill(std::chrono::milliseconds timeout);
  void take_line(size_t end);
  [[noreturn]] void fail_reading() const;

  std::filesystem::path path_;
  std::string name_;
  std::optional<File> file_;
  int descriptor_ = 0;
  struct stat opened_{};
  int64_t origin_ = -1;  // where a regular file's first line is
  std::chrono::steady_clock::time_point spooled_at_;
  std::deque<uint64_t> known_hashes_;  // the digest's hash after each line that has ever been read

  std::unique_ptr<ByteStream> bytes_;
  InputDecoder decoder_;
  std::string buffer_;
  size_t begin_ = 0;     // of the next line in `buffer_`
  size_t searched_ = 0;  // there is no newline from `begin_` up to here
  bool overflowed_ = false;
  bool exhausted_ = false;
  int64_t lines_ = 0;
  std::optional<InputLine> line_;
  InputDigest digest_;
  InputDigest digest_with_line_;
};

}  // namespace infer_dist
