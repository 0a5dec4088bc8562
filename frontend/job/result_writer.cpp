#include "frontend/job/result_writer.h"

#include <utility>
#include "frontend/completion/request_bytes.h"

namespace infer_dist::frontend {
namespace {

// Room for a whole batch with logprobs that finishes in one step. The byte limit counts formatted size;
// queued results take about a third of that.
constexpr int64_t max_results_behind = 4096;
constexpr int64_t max_bytes_behind = 256 << 20;
constexpr std::chrono::milliseconds idle_sink_wait{200};

}  // namespace

ResultWriter::ResultWriter(ResultSink& sink, ResultHeader header, int threads)
    : sink_(sink), header_(std::move(header)), queue_(max_results_behind, max_bytes_behind) {
  workers_.reserve(threads);
  try {
    while (std::ssize(workers_) < threads) {
      workers_.push_back(
          std::async(std::launch::async, [this] { queue_.close_after([this] { write_all(); }); }));
    }
  } catch (...) {
    queue_.close();
    throw;
  }
}

void ResultWriter::put(RequestLabel label, Completion completion) {
  const int64_t bytes = request_bytes(label, completion.request()) + likely_result_bytes(label, completion);
  if (!queue_.push({std::move(label), std::move(completion)}, bytes)) finish();
}

void ResultWriter::check() {
  if (queue_.closed()) finish();
}

void ResultWriter::finish() {
  queue_.close();
  for (std::future<void>& worker : std::exchange(workers_, {})) worker.get();
}

void ResultWriter::write_all() {
  while (!queue_.drained()) {
    std::optional<ResultLine> result;
    if (const std::optional<Answer> answer = queue_.pop(idle_sink_wait))
      result = completion_result(answer->label, header_, answer->completion);
    const std::lock_guard lock(sink_mutex_);
    if (sink_failed_) return;
    try {
      if (result) sink_.put(std::move(*result));
      sink_.maintain();
    } catch (...) {
      sink_failed_ = true;
      throw;
    }
  }
}

}  // namespace infer_dist::frontend
