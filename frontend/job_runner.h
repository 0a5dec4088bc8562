#pragma once

#include <chrono>
#include <cstdio>
#include <set>
#include <string>
#include <unordered_map>

#include "core/progress.h"
#include "frontend/completion_pool.h"
#include "frontend/id_set.h"
#include "frontend/line_reader.h"
#include "frontend/result_sink.h"

namespace infer_dist {

// A batch job's loop: lines in, steps of the generator, results out.
class JobRunner {
 public:
  // `log` may be null.
  JobRunner(const ModelContext& context, Generator& generator, ResultSink& sink, ResultStamp stamp,
            std::FILE* log);

  // Runs to the end of `input`, and finishes the sink. `total_requests` is zero when it is unknown.
  void run(LineReader& input, int64_t total_requests);

 private:
  using Clock = std::chrono::steady_clock;

  void feed(LineReader& input);
  void admit(const InputLine& text);
  void warn_of_unknown_fields(const RequestLine& line);
  void say(std::string_view message);
  double seconds() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }
  double tokens_per_second() const { return static_cast<double>(pool_.generated_tokens()) / seconds(); }

  const ModelContext& context_;
  GeneratorLimits limits_;
  CompletionPool pool_;
  ResultSink& sink_;
  ResultStamp stamp_;
  std::FILE* log_;
  Progress progress_;

  IdSet ids_;
  std::unordered_map<uint64_t, RequestLabel> running_;  // by line
  std::set<std::string> unknown_fields_;                // quoted
  Clock::time_point started_ = Clock::now();
};

// Writes a line to `log`, unless that is null.
void log_line(std::FILE* log, std::string_view message);

}  // namespace infer_dist
