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

namespace infer_dist {

// A line of the input, ready to run.
struct ReadRequest {
  RequestLabel label;
  // Absent when an earlier run has left its result. That of a bad line has its error already.
  std::optional<Completion> completion;
  std::vector<std::string> warnings;
  bool cut_by_cache = false;  // only the size of the KV cache keeps its `max_tokens` from being larger
};

// The contexts that may differ from the engine's. Zero means that one does not.
struct ContextLengths {
  int32_t job = 0;    // what requests get: a resumed job keeps that of its earlier results
  int32_t model = 0;  // what the settings ask for, and a large enough KV cache would give
};

// Reads, checks and tokenises a job's requests on a thread of its own, a bounded way ahead of their use.
class RequestReader {
 public:
  // `input` is the reader's until `finish`. `sink` is only asked which results it has.
  // A request that the job's context allows and the engine cannot hold is a failure to read.
  RequestReader(JobInput& input, const ModelContext& context, GeneratorLimits engine, ContextLengths contexts,
                const ResultSink& sink);
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader() { queue_.close(); }

  // Waits for a file's next line however long it takes, so that the caller's course does not depend on the
  // pace of threads. A pipe that is silent, or has brought a very long line, gets only `patience`.
  std::optional<ReadRequest> next(std::chrono::milliseconds timeout);
  // True once `next` has met the end, or a failure to read.
  bool at_end() const { return at_end_; }
  // At the end: throws that failure. So the caller can first answer the lines before it.
  void finish() { worker_.get(); }
  // Of all lines so far, also those that earlier runs have answered.
  std::set<std::string> ignored_fields() const { return ignored_fields_.names(); }

 private:
  void read_all();
  // Null at the end, and once the queue is closed.
  const InputLine* await_line();
  ReadRequest prepare(const InputLine& text);
  bool is_cut_by_cache(const RequestLine& line, const CompletionRequest& request) const;

  // The thread's own.
  JobInput& input_;
  const ModelContext& context_;
  GeneratorLimits limits_;  // with the job's context
  int32_t engine_context_;
  int32_t model_context_;
  const ResultSink& sink_;
  IdSet ids_;
  IgnoredFields ignored_fields_;

  BoundedQueue<std::optional<ReadRequest>> queue_;  // an empty item says that the next may be long in coming
  bool delayed_ = false;                            // such was the last one taken
  bool at_end_ = false;
  std::future<void> worker_;  // last, so that its thread ends first
};

}  // namespace infer_dist
