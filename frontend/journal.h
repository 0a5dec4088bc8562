#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <vector>

#include "core/file.h"
#include "frontend/result_line.h"

namespace infer_dist {

// The .partial file: result lines in the order in which they came. It keeps 16 bytes a result in memory.
class Journal {
 public:
  // Creates the file if need be, and locks it. An InputError when another job holds the lock.
  explicit Journal(const std::filesystem::path& path);

  bool empty() const { return file_.size() == 0; }
  // Takes up the results in the file, without changing it, and passes over torn and damaged lines.
  // `input` has been read to its end. False when a result answers a request that it does not have.
  bool recover(LineReader& input);
  // Removes from the file whatever follows the last result that was taken up.
  void drop_tail() { file_.truncate(end_); }

  bool recovered(int64_t line) const { return line < std::ssize(recovered_) && recovered_[line]; }
  const JobCounts& counts() const { return counts_; }

  void append(const ResultLine& result);
  // May run on another thread.
  void sync() const { file_.sync(); }
  void copy_in_input_order(const File& destination);

 private:
  struct Entry {
    int64_t line;
    int64_t offset;
  };

  // Appends the bytes from `offset` up to and including a newline. False when the file ends first.
  bool read_line(int64_t offset, int64_t file_size, std::string& text) const;

  File file_;
  int64_t end_ = 0;
  std::deque<Entry> entries_;
  std::vector<bool> recovered_;  // by input line
  JobCounts counts_;
};

}  // namespace infer_dist
