#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <vector>

#include "core/base/file.h"
#include "frontend/job/job_input.h"
#include "frontend/job/result_line.h"

namespace infer_dist {

// The .partial file: result lines in the order in which they came, each with a checksum as its last member.
// It keeps 16 bytes a result in memory.
class Journal {
 public:
  enum class Errors { keep, drop };
  // A finished output has no checksums, nor has the journal of a version 2 record.
  enum class Checksums { required, optional };

  // What `recover` has found.
  struct Recovery {
    bool fits_input = false;  // every result that was taken up answers its line of the input
    bool dropped_torn_line = false;
    int64_t damaged_lines = 0;  // a last one without its newline, which any kill can leave, is not counted
    uint64_t hash = 0;          // the sum of all readable results' checksums, the dropped ones included
    int64_t context_used = 0;   // the largest ResultSummary::context_used of those that were taken up
  };

  Journal(File file, Checksums checksums) : file_(std::move(file)), checksums_(checksums) {}

  // Takes up the results in the file, without changing it, and passes over torn and damaged lines. If the
  // input once ended in a torn line and now has another text there, that line's error is dropped.
  // `input` has been read to its end. An InputError when a line that lost its error now has the id of a
  // later result.
  Recovery recover(JobInput& input, Errors errors);
  // Removes from the file whatever follows the last result that was taken up.
  void drop_tail() { file_.truncate(end_); }

  bool recovered(int64_t line) const { return line < std::ssize(recovered_) && recovered_[line]; }
  const JobCounts& counts() const { return counts_; }

  void append(const ResultLine& result);
  // May run on another thread.
  void sync() const { file_.sync(); }

  // Writes the results that were taken up, with checksums, to a new journal, and goes on with that one. The
  // arguments are those of `replace_file`.
  void move_to(const std::filesystem::path& path, const std::filesystem::path& temporary,
               const std::filesystem::path& like);
  // Passes on the results in input order, some at a time, as the output has them. Returns the sum of their
  // checksums.
  uint64_t read_in_input_order(const std::function<void(std::string_view)>& take);

 private:
  struct Entry {
    int64_t line;
    int64_t offset;
  };

  // The result that was appended or taken up there. Throws if it has been damaged since.
  std::string result_at(int64_t offset) const;
  // Makes a line of the file a result line. False if it is damaged.
  bool strip_checksum(std::string& text) const;
  // Appends the bytes from `offset` up to and including a newline. False when the file ends first.
  bool read_line(int64_t offset, int64_t file_size, std::string& text) const;

  File file_;
  Checksums checksums_;
  int64_t end_ = 0;
  std::deque<Entry> entries_;
  std::vector<bool> recovered_;  // by input line
  JobCounts counts_;
};

}  // namespace infer_dist
