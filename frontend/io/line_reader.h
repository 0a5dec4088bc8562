#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/file.h"
#include "frontend/io/input_decoder.h"

// Reads the request lines of one input file or pipe, and notices if a file changes while a job runs.

namespace infer_dist::frontend {

class ByteStream;

// A non-blank line, stripped of a byte order mark and of surrounding white space.
struct InputLine {
  int64_t number = 0;  // counts from 1, including blank lines
  std::string_view text;
  bool too_long = false;      // over max_line_bytes; `text` then holds only the line's beginning
  int64_t position = 0;       // index among the non-blank lines, from 0
  bool unterminated = false;  // the last line of its file, and without a newline
};

// A running hash and count of the lines read so far. Line numbers enter the hash; line endings and byte order
// marks do not.
struct InputDigest {
  int64_t requests = 0;
  int64_t last_line = 0;
  uint64_t hash = 0;

  void add(const InputLine& line);
  bool operator==(const InputDigest&) const = default;
};

// Reads lines through a ByteStream and an InputDecoder. Every failure is an InputError. In particular,
// corrupt or truncated data throws instead of looking like the end, and the partial line before it is never
// returned.
//
// For a regular file it keeps a hash per line, so that after `rewind` it throws rather than return a line
// that has changed.
class LineReader {
 public:
  static constexpr std::chrono::milliseconds no_wait{0};
  static constexpr std::chrono::milliseconds wait_forever{-1};

  // Returns the next text, or "" at the end.
  using TextSource = std::function<std::string()>;

  // The path "-" means standard input. Messages call the file `name`, if that is given. With `open_text`, the
  // lines are not those of the file, but are made from it: each reading calls it for a new source.
  explicit LineReader(std::filesystem::path path, std::string name = {},
                      std::function<TextSource()> open_text = {});
  ~LineReader();

  // Returns the next line, which stays valid until `pop`. Returns null at the end, or if the input has been
  // silent for `timeout`. Throws at the first line of a file that is plainly not JSON, such as Parquet.
  const InputLine* peek(std::chrono::milliseconds timeout);
  void pop();
  // After `peek` has timed out: blocks until more input arrives, or for `timeout`.
  void wait(std::chrono::milliseconds timeout) { fill(timeout); }
  bool at_end() const { return exhausted_ && !line_ && begin_ == buffer_.size(); }
  const InputDigest& digest() const { return digest_; }
  // The number of lines read so far, including blank ones.
  int64_t lines() const { return lines_; }

  bool can_rewind() const { return origin_ >= 0; }
  void rewind();
  // Copies an unread pipe into the empty `file` and reads from there, so that it can be rewound.
  void spool(File file);
  // Throws if the file at the path no longer begins with the lines that were read or, if its end was reached,
  // now has more.
  void require_unchanged();
  [[noreturn]] void fail_as_changed() const;

  const std::string& name() const { return name_; }
  bool is_same_file(const std::filesystem::path& path) const;
  // The time at which a pipe reached EOF. It is the clock's epoch before that, and for a regular file.
  std::chrono::steady_clock::time_point pipe_end() const;

 private:
  // Appends more text to `buffer_`, or sets `exhausted_`. Returns false on a timeout.
  bool fill(std::chrono::milliseconds timeout);
  void take_line(size_t end);
  [[noreturn]] void fail_reading() const;

  std::filesystem::path path_;
  std::string name_;
  std::optional<File> file_;
  int descriptor_ = 0;
  struct stat opened_{};
  int64_t origin_ = -1;  // file offset of the first line; -1 for a pipe
  std::chrono::steady_clock::time_point spooled_at_;
  std::deque<uint64_t> known_hashes_;  // the digest's hash after each line; survives `rewind`

  std::function<TextSource()> open_text_;
  TextSource text_;  // set only while it is being read, so that many files do not all hold their buffers
  std::unique_ptr<ByteStream> bytes_;
  InputDecoder decoder_;
  std::string buffer_;
  size_t begin_ = 0;     // offset of the next line in `buffer_`
  size_t searched_ = 0;  // `buffer_` has no newline between `begin_` and this offset
  bool overflowed_ = false;
  bool exhausted_ = false;
  int64_t lines_ = 0;
  std::optional<InputLine> line_;
  InputDigest digest_;
  InputDigest digest_with_line_;
};

}  // namespace infer_dist::frontend
