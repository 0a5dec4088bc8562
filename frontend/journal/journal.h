#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "core/base/file.h"
#include "frontend/job/job_input.h"
#include "frontend/job/result_line.h"
#include "frontend/journal/length_retry.h"

namespace infer_dist::frontend {

// The .partial file, from which a job resumes: an append-only log of result lines in the order in which they
// finished. Each line has a checksum as its last member. The index in memory takes 16 bytes per result.
class Journal {
 public:
  enum class Errors { keep, drop };
  // Checksums are optional when reading a finished output or a version 2 journal, which have none.
  enum class Checksums { required, optional };

  // What `recover` has found.
  struct Recovery {
    bool fits_input = false;  // every recovered result answers the request on its input line
    bool dropped_torn_line = false;
    int64_t dropped_cut_results = 0;  // by the LengthRetry
    int64_t damaged_lines = 0;        // excludes a last line without a newline, which any kill can leave
    uint64_t hash = 0;                // the sum of the checksums of all readable results, even dropped ones
    int64_t context_used = 0;         // the largest ResultSummary::context_used of the recovered results
  };

  Journal(File file, Checksums checksums) : file_(std::move(file)), checksums_(checksums) {}

  // Indexes the file's results without changing it, and skips torn and corrupt lines. If an earlier run's
  // input ended in a torn line (see InputHashes) and that line now has other text, its error result is
  // dropped, so that it runs again. `input` must have been read to its end. Throws InputError if a line that
  // will be retried now has the id of a later result.
  Recovery recover(JobInput& input, Errors errors, const std::optional<LengthRetry>& length_retry);
  // Truncates the file after the last recovered result.
  void drop_tail() { file_.truncate(end_); }

  bool recovered(int64_t line) const { return line < std::ssize(recovered_) && recovered_[line]; }
  const JobCounts& counts() const { return counts_; }

  void append(const ResultLine& result);
  // May run on another thread, concurrently with `append`.
  void sync() const { file_.sync(); }

  // Copies the recovered results, with checksums, to a new journal, and switches to that file. The arguments
  // are as for `replace_file`.
  void move_to(const std::filesystem::path& path, const std::filesystem::path& temporary,
               const std::filesystem::path& like);
  // Passes the results to `take` in input order, in blocks and without their checksums. Returns the sum of
  // the checksums.
  uint64_t read_in_input_order(const std::function<void(std::string_view)>& take);

 private:
  struct Entry {
    int64_t line;
    int64_t offset;
  };

  // Reads the result at an entry's offset. Throws if it has been corrupted since it was indexed.
  std::string result_at(int64_t offset) const;
  // Verifies and removes the checksum of a journal line. Returns false if the line is corrupt.
  bool strip_checksum(std::string& text) const;
  // Appends the bytes from `offset` through the next newline to `text`. Returns false if the file ends first.
  bool read_line(int64_t offset, int64_t file_size, std::string& text) const;

  File file_;
  Checksums checksums_;
  int64_t end_ = 0;
  std::deque<Entry> entries_;
  std::vector<bool> recovered_;  // indexed by input line number
  JobCounts counts_;
};

}  // namespace infer_dist::frontend
