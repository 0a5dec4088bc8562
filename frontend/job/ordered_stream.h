#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/job/result_sink.h"
#include "frontend/table/table_writer.h"

namespace infer_dist::frontend {

// The ResultSink of a job without -o. It writes each result to a stream as soon as all earlier ones are
// written.
class OrderedStream : public ResultSink {
 public:
  // With a `table`, it writes that table's rows with their results.
  explicit OrderedStream(std::FILE* stream, const Table* table = nullptr, int64_t max_held_bytes = 64 << 20);

  int64_t max_held_bytes() const override { return max_held_bytes_; }
  void put(ResultLine result) override;
  const JobCounts& counts() const override { return counts_; }

 private:
  std::FILE* stream_;
  std::optional<TableWriter> table_;
  int64_t max_held_bytes_;
  std::map<int64_t, std::string> held_;  // results that wait for earlier ones, by position
  int64_t next_position_ = 0;
  JobCounts counts_;
};

// Writes and flushes `text`, or throws Error.
void write_stream(std::FILE* stream, std::string_view text);

}  // namespace infer_dist::frontend
