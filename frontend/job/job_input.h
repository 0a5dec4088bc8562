#pragma once

#include <deque>
#include <span>

#include "frontend/io/line_reader.h"

namespace infer_dist {

// What the job's record says about its input.
struct InputHashes {
  std::string all;  // empty until a pipe has been read to its end
  // Without the last line, if that is torn: it lacks its newline and is not JSON, as when a producer has
  // died. A longer input has another text there. Else empty.
  std::string before_torn_line;
};

// A job's input files as one run of lines, numbered as if each file followed the one before on a new line.
// The methods that LineReader has too do what they do there.
class JobInput {
 public:
  explicit JobInput(std::span<const std::filesystem::path> paths);

  const InputLine* peek(std::chrono::milliseconds timeout);
  void pop();
  void wait(std::chrono::milliseconds timeout) { parts_[current_].reader.wait(timeout); }
  bool at_end() const { return !line_ && current_ + 1 == parts_.size() && parts_.back().reader.at_end(); }
  const InputDigest& digest() const { return digest_; }
  // Of the lines read so far.
  InputHashes hashes() const;
  // " (line 2 of b.jsonl)" for the line that `peek` has returned. Empty when there is only one file.
  std::string place_in_file() const;

  bool can_rewind() const;
  void rewind();
  // Copies each pipe, of which nothing has been read, to a scratch file beside `path`.
  void spool_pipes(const std::filesystem::path& path);

  // These two are for an input that has not been peeked into, and take none of its lines.
  // Refuses what is not JSON by the first line of each file, and of a pipe that has begun to arrive.
  void check_formats();
  // Reads the files, but no pipe. A line that changes later is then an error, and is never answered.
  void read_files();

  // At the first line: waits for a second request or the end. After false, the input cannot be used.
  bool has_at_most_one_request();

  void require_unchanged();
  std::chrono::steady_clock::time_point pipe_end() const;
  // The name of the input that is this regular file. Null if none is.
  const std::string* name_of(const std::filesystem::path& path) const;
  // "a.jsonl" or "a.jsonl, b.jsonl"
  std::string names() const;

 private:
  struct Part {
    explicit Part(const std::filesystem::path& path) : reader(path) {}

    LineReader reader;
    // Once it has been read to its end. More lines would shift the numbers in the files behind it.
    std::optional<int64_t> lines;
  };

  std::deque<Part> parts_;
  size_t current_ = 0;
  int64_t lines_before_ = 0;  // in the parts before the current one
  InputDigest digest_;
  std::optional<uint64_t> hash_before_torn_line_;

  std::optional<InputLine> line_;
  std::optional<std::string> only_request_;  // the text of `line_`, once the reader has gone past it
};

}  // namespace infer_dist
