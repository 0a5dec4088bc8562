#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

#include "frontend/result_sink.h"

namespace infer_dist {

// Writes each result to a stream as soon as all before it are written.
class OrderedStream : public ResultSink {
 public:
  // It has no room while more than `max_held_bytes` of results wait behind a slow request.
  explicit OrderedStream(std::FILE* stream, int64_t max_held_bytes = 64 << 20)
      : stream_(stream), max_held_bytes_(max_held_bytes) {}

  bool expect(int64_t line) override;
  void put(ResultLine result) override;
  bool has_room() const override { return held_bytes_ <= max_held_bytes_; }
  void flush() override;
  void finish(const InputDigest& /*input*/) override { flush(); }
  const JobCounts& counts() const override { return counts_; }

 private:
  std::FILE* stream_;
  int64_t max_held_bytes_;
  std::map<int64_t, std::string> held_;  // by line; empty while the request runs
  int64_t held_bytes_ = 0;
  std::string ready_;  // in order, and not yet written
  JobCounts counts_;
};

// Writes and flushes, or throws Error.
void write_stream(std::FILE* stream, std::string_view text);

}  // namespace infer_dist
