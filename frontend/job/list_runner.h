#pragma once

#include <cstdio>
#include <span>

#include "frontend/completion/completion_pool.h"
#include "frontend/job/ignored_fields.h"
#include "frontend/protocol/request_line.h"

namespace infer_dist::frontend {

// Answers lists of request lines in memory, on the calling thread, for the library's sessions. The generator
// must outlive it.
class ListRunner {
 public:
  // `log` may be null.
  ListRunner(ModelContext context, engine::Generator& generator, std::FILE* log);

  // Returns a result line, without its newline, for each request. Line numbers are positions in the list.
  // `now` is the date for results and chat templates.
  std::vector<std::string> run(std::span<const std::string> requests, int64_t now);

 private:
  // For an invalid line, the returned Completion holds the error.
  Completion prepare(const RequestLine& line);

  ModelContext context_;
  engine::GeneratorLimits limits_;
  std::FILE* log_;
  IgnoredFields ignored_fields_;
  CompletionPool pool_;
  // Keys are never reused, since a step in flight may still have sequences of the previous list.
  uint64_t next_key_ = 0;
};

}  // namespace infer_dist::frontend
