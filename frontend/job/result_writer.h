#pragma once

#include <future>
#include <mutex>
#include <vector>

#include "frontend/io/bounded_queue.h"
#include "frontend/job/result_sink.h"

namespace infer_dist::frontend {

// The writer threads of a batch job. They format results as JSON and put them into a sink, off the engine's
// thread.
class ResultWriter {
 public:
  // The writer has exclusive use of `sink` until `finish` returns.
  ResultWriter(ResultSink& sink, ResultHeader header, int threads);
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;
  // The threads still write all queued results, so a job that fails elsewhere loses none.
  ~ResultWriter() { queue_.close(); }

  // `put`, `check` and `finish` rethrow the error of a writer thread. `put` blocks only if the writers are
  // far behind.
  void put(RequestLabel label, Completion completion);
  void check();
  // Returns when every result is in the sink.
  void finish();

 private:
  struct Answer {
    RequestLabel label;
    Completion completion;
  };

  void write_all();

  ResultSink& sink_;
  ResultHeader header_;
  std::mutex sink_mutex_;
  bool sink_failed_ = false;  // after a failed write, nothing may be appended to the torn line
  BoundedQueue<Answer> queue_;
  std::vector<std::future<void>> workers_;  // declared last, so that they are joined first
};

}  // namespace infer_dist::frontend
