#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "frontend/io/bounded_queue.h"
#include "frontend/job/id_set.h"
#include "frontend/job/ignored_fields.h"
#include "frontend/job/job_input.h"
#include "frontend/job/result_sink.h"

// The reader thread of a batch job, which parses and tokenises requests ahead of the engine.

namespace infer_dist::frontend {

// A parsed input line.
struct ReadRequest {
  RequestLabel label;
  // Unset if an earlier run has answered the line. For an invalid line, it holds the error.
  std::optional<Completion> completion;
  std::vector<std::string> warnings;
  bool cut_by_cache = false;     // `max_tokens` was clamped only because the KV cache is small
  bool repeats_samples = false;  // it draws at random, and only its line number seeds it
};

// Logged for the first request with `repeats_samples`.
constexpr std::string_view repeated_samples_note =
    "note: requests without an id or a seed are seeded by their line number, so another job will repeat "
    "their "
    "samples; for new ones, give each job its own --seed";

// Context lengths that may differ from the engine's. 0 means the same as the engine's.
struct ContextLengths {
  int32_t job = 0;    // the limit for requests; a resumed job keeps that of its earlier runs
  int32_t model = 0;  // what the settings ask for, and a large enough KV cache would give
};

// Reads, checks and tokenises a job's requests on a background thread, into a bounded queue.
class RequestReader {
 public:
  // The reader has exclusive use of `input` until `finish`. It only calls `has_result` on `sink`. Reading
  // fails at a request that fits the job's context length but not the engine's.
  RequestReader(JobInput& input, const ModelContext& context, engine::GeneratorLimits engine,
                ContextLengths contexts, const ResultSink& sink);
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader() { queue_.close(); }

  // Returns the next request, or nullopt at the end or on a timeout. For a file it waits as long as it takes,
  // so that batches do not depend on thread timing. `timeout` only applies while a pipe has no data, or a
  // very long line from it is being tokenised.
  std::optional<ReadRequest> next(std::chrono::milliseconds timeout);
  // True once `next` has reached the end of the input, or a read error.
  bool at_end() const { return at_end_; }
  // Call at the end. It rethrows a read error, which is deferred so that the lines before it can be answered
  // first.
  void finish() { worker_.get(); }
  // Covers all lines read so far, including those that earlier runs have answered.
  std::set<std::string> ignored_fields() const { return ignored_fields_.names(); }

 private:
  void read_all();
  // Blocks for the next line. Returns null at the end, or once the queue is closed.
  const InputLine* await_line();
  ReadRequest prepare(const InputLine& text);
  void require_full_windows(const CompletionRequest& request) const;
  bool is_cut_by_cache(const RequestLine& line, const CompletionRequest& request) const;

  // Only the background thread uses these members, except that any thread may read `ignored_fields_`.
  JobInput& input_;
  const ModelContext& context_;
  engine::GeneratorLimits limits_;  // the engine's limits, but with the job's context length
  int32_t engine_context_;
  int32_t model_context_;
  const ResultSink& sink_;
  IdSet ids_;
  IgnoredFields ignored_fields_;

  // An empty item announces that the next request may be slow to come, because a pipe has no data or its line
  // is very long. Only then does `next` apply its timeout.
  BoundedQueue<std::optional<ReadRequest>> queue_;
  bool delayed_ = false;  // the last item popped was such an announcement
  bool at_end_ = false;
  std::future<void> worker_;  // declared last, so that its thread is joined first
};

}  // namespace infer_dist::frontend
