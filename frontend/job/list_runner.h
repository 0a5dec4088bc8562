#pragma once

#include <cstdio>
#include <span>

#include "frontend/completion/completion_pool.h"
#include "frontend/job/ignored_fields.h"
#include "frontend/protocol/request_line.h"

namespace infer_dist {

// Answers lists of request lines in memory, on the calling thread. The generator must outlive it.
class ListRunner {
 public:
  // `log` may be null.
  ListRunner(ModelContext context, Generator& generator, std::FILE* log);

  // The result lines, without their newlines. A request's line number is its place in the list. `now` is the
  // results' date, and that of chat templates.
  std::vector<std::string> run(std::span<const std::string> requests, int64_t now);

 private:
  // That of a bad line has its error already.
  Completion prepare(const RequestLine& line);

  ModelContext context_;
  GeneratorLimits limits_;
  std::FILE* log_;
  IgnoredFields ignored_fields_;
  CompletionPool pool_;
  // Keys are not used again, since a step in flight may still have sequences of the list before.
  uint64_t next_key_ = 0;
};

}  // namespace infer_dist
