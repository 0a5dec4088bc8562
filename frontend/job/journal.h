#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <vector>

#include "core/base/file.h"
#include "frontend/job/result_line.h"

namespace infer_dist {

// The .partial file: result lines in the order in which they came. It keeps 16 bytes a result in memory.
class Journal {
 public:
  enum class Errors { keep, drop };

  // Creates the file if need be.
  explicit Journal(const std::filesystem::path& path) : file_(path, File::Mode::update) {}

  const std::filesystem::path& path() const { return file_.path(); }
  bool empty() const { return file_.size() == 0; }
  // Takes up the results in the file, without changing it, and passes over torn and damaged lines.
  // `input` has been read to its end. False when a result answers a request that it does not have. An
  // InputError when a line that lost its error now has the id of a later result.
  bool recover(LineReader& input, Errors errors);
  int64_t dropped_errors() const { return dropped_errors_; }
  // Removes from the file whatever follows the last result that was taken up.
  void drop_tail() { file_.truncate(end_); }

  bool recovered(int64_t line) const { return line < std::ssize(recovered_) && recovered_[line]; }
  const JobCounts& counts() const { return counts_; }

  void append(const ResultLine& result);
  // May run on another thread.
  void sync() const { file_.sync(); }
  // Writes the results, in input order, in the place of `path`, which is this journal's file from then on.
  void copy_to(const std::filesystem::path& path, const std::filesystem::path& temporary);

 private:
  struct Entry {
    int64_t line;
    int64_t offset;
  };

  void copy_in_input_order(const File& destination);
  // Appends the bytes from `offset` up to and including a newline. False when the file ends first.
  bool read_line(int64_t offset, int64_t file_size, std::string& text) const;

  File file_;
  int64_t end_ = 0;
  int64_t dropped_errors_ = 0;
  std::deque<Entry> entries_;
  std::vector<bool> recovered_;  // by input line
  JobCounts counts_;
};

}  // namespace infer_dist
