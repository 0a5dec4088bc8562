#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "frontend/io/bounded_queue.h"
#include "frontend/job/id_set.h"
#include "frontend/job/result_sink.h"

namespace infer_dist {

// A line of the input, ready to run.
struct ReadRequest {
  RequestLabel label;
  // Absent when an earlier run has left its result. That of a bad line has its error already.
  std::optional<Completion> completion;
  std::vector<std::string> warnings;
};

// Reads, checks and tokenises a job's requests on a thread of its own, a bounded way ahead of their use.
class RequestReader {
 public:
  // `input` is the reader's until `finish`. `sink` is only asked which results it has.
  RequestReader(LineReader& input, const ModelContext& context, GeneratorLimits limits,
                const ResultSink& sink);
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader() { queue_.close(); }

  // Waits for a file's next line however long it takes, so that the caller's course does not depend on the
  // pace of threads. A pipe that is silent, or has brought a very long line, gets only `patience`.
  std::optional<ReadRequest> next(std::chrono::milliseconds patience);
  // True once `next` has met the end, or a failure to read.
  bool at_end() const { return at_end_; }
  // At the end: throws that failure. So the caller can first answer the lines before it.
  void finish() { worker_.get(); }

 private:
  void read_all();
  // Null at the end, and once the queue is closed.
  const InputLine* await_line();
  ReadRequest prepare(const InputLine& text);

  // The thread's own.
  LineReader& input_;
  const ModelContext& context_;
  GeneratorLimits limits_;
  const ResultSink& sink_;
  IdSet ids_;
  FieldWarnings field_warnings_;

  BoundedQueue<std::optional<ReadRequest>> queue_;  // an empty item says that the next may be long in coming
  bool delayed_ = false;                            // such was the last one taken
  bool at_end_ = false;
  std::future<void> worker_;  // last, so that its thread ends first
};

}  // namespace infer_dist
