#pragma once

#include <future>
#include <mutex>
#include <vector>

#include "frontend/io/bounded_queue.h"
#include "frontend/job/result_sink.h"

namespace infer_dist {

// Formats results and puts them into a sink, on threads of its own.
class ResultWriter {
 public:
  // `sink` is the writer's until `finish` has returned.
  ResultWriter(ResultSink& sink, ResultHeader header, int threads);
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;
  // Writes what it has been given, so that a job that fails elsewhere loses nothing.
  ~ResultWriter() { queue_.close(); }

  // These three throw what a thread has failed with. `put` waits only when the threads are far behind.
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
  bool sink_failed_ = false;  // nothing may follow a torn line
  BoundedQueue<Answer> queue_;
  std::vector<std::future<void>> workers_;  // last, so that the threads end first
};

}  // namespace infer_dist
