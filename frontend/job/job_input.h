#pragma once

#include <deque>
#include <span>

#include "frontend/io/line_reader.h"
#include "frontend/table/input_options.h"

// A job's input: one or more files or pipes, read as a single sequence of lines.

namespace infer_dist::frontend {

class Table;

// The hashes by which a job's record identifies its input.
struct InputHashes {
  std::string all;  // of all lines; empty until a pipe has been read to its end
  // The hash without the last line, if that line is torn, and else empty. A torn line lacks its newline and
  // is not JSON, as when the producer of a pipe has died. The complete input will have different text there.
  std::string before_torn_line;
};

// Chains a LineReader for each input, and numbers the lines as if the files were concatenated. Methods with
// the same name as in LineReader behave the same.
class JobInput {
 public:
  // `paths` may include folders and patterns.
  explicit JobInput(std::span<const std::filesystem::path> paths, const InputOptions& options = {});
  ~JobInput();

  // With --template, the table whose rows the lines are made from. Else null.
  const Table* table() const { return table_.get(); }

  const InputLine* peek(std::chrono::milliseconds timeout);
  void pop();
  void wait(std::chrono::milliseconds timeout) { parts_[current_].reader.wait(timeout); }
  bool at_end() const;
  const InputDigest& digest() const { return digest_; }
  // The hashes of the lines read so far.
  InputHashes hashes() const;
  // " (line 2 of b.jsonl)" for the line that `peek` returned, to add to errors. Empty if there is only one
  // file.
  std::string place_in_file() const;

  bool can_rewind() const;
  void rewind();
  // Copies each pipe, which must be unread, to a scratch file beside `path`, so that it can be rewound.
  void spool_pipes(const std::filesystem::path& path);

  // Rejects inputs that are not JSON, by the first line of each file and of each pipe that already has data.
  // Call it before the first `peek`. It consumes no lines.
  void check_formats();
  // Reads and rewinds the regular files, but not the pipes, so that a line that changes later is an error and
  // is never answered. Call it before the first `peek`.
  void read_files();

  // Blocks until a second request or the end arrives. Call it at the first line. If it returns false, the
  // first request is lost and the input must not be used.
  bool has_at_most_one_request();

  void require_unchanged();
  std::chrono::steady_clock::time_point pipe_end() const;
  // Returns the name of the input that is the same regular file as `path`, or null.
  const std::string* name_of(const std::filesystem::path& path) const;
  // All inputs' names, for messages: "a.jsonl, b.jsonl".
  std::string names() const;

 private:
  struct Part {
    explicit Part(const std::filesystem::path& path, std::string name = {},
                  std::function<LineReader::TextSource()> open_text = {})
        : reader(path, std::move(name), std::move(open_text)) {}

    LineReader reader;
    // The file's line count, once known. If it changed, the line numbers in all later files would shift.
    std::optional<int64_t> lines;
  };

  int64_t limit_;
  std::unique_ptr<const Table> table_;
  std::deque<Part> parts_;
  size_t current_ = 0;
  int64_t lines_before_ = 0;  // total lines of the parts before the current one
  InputDigest digest_;
  std::optional<uint64_t> hash_before_torn_line_;

  std::optional<InputLine> line_;
  std::optional<std::string> only_request_;  // backs `line_` after `has_at_most_one_request` has read past it
};

}  // namespace infer_dist::frontend
