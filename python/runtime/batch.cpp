#include "python/runtime/batch.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <future>
#include <iterator>
#include <utility>

#include "core/base/progress.h"
#include "core/base/range.h"
#include "frontend/completion/completion_pool.h"
#include "frontend/io/bounded_queue.h"
#include "frontend/job/time_left.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/protocol/request_line.h"
#include "python/runtime/output_json.h"
#include "runtime/log.h"

namespace infer_dist::python {
namespace {

constexpr int64_t least_requests_per_thread = 32;

frontend::Completion read_request(const std::string& text, int64_t index,
                                  const frontend::ModelContext& context, engine::GeneratorLimits limits,
                                  const BatchSettings& settings) try {
  const frontend::RequestLine line(
      {settings.earlier_requests + index + 1, text, std::ssize(text) > frontend::max_line_bytes, index});
  return {line.request(context, limits), context.tokenizer};
} catch (const frontend::RequestError& error) {
  throw InputError("prompt {}: {}", index, error.what());
}

// Steps the pool until all requests are answered. Returns false if it is interrupted first.
bool step_through(std::vector<frontend::Completion>& completions, engine::Generator& generator,
                  const BatchSettings& settings,
                  const std::function<void(frontend::CompletionPool::Finished)>& answer) {
  frontend::CompletionPool pool(generator);
  Progress progress("generating", settings.shows_progress ? stderr : nullptr);
  const auto start = std::chrono::steady_clock::now();
  const int64_t total = std::ssize(completions);
  int64_t answered = 0;
  for (int64_t next = 0; answered < total;) {
    if (settings.interrupted()) {
      for (int64_t key = 0; key < next; ++key) pool.cancel(key);
      return false;
    }
    for (; next < total && (pool.idle() || pool.wants_more()); ++next)
      pool.add(next, std::move(completions[next]));
    for (frontend::CompletionPool::Finished& finished : pool.step()) {
      answer(std::move(finished));
      ++answered;
    }
    progress.update(
        answered, total,
        fmt::format("{} of {} requests, {}", answered, total,
                    frontend::format_token_rate(pool.generated_tokens(), pool.scored_prompt_tokens(),
                                                runtime::seconds_since(start))));
  }
  return true;
}

}  // namespace

std::optional<std::vector<frontend::Completion>> read_batch(std::span<const std::string> requests,
                                                            const frontend::ModelContext& context,
                                                            engine::GeneratorLimits limits,
                                                            const BatchSettings& settings) {
  const int64_t total = std::ssize(requests);
  const int64_t threads = std::clamp<int64_t>(total / least_requests_per_thread, 1, settings.threads);
  std::vector<std::future<std::vector<frontend::Completion>>> parts;
  parts.reserve(threads);
  for (int64_t thread = 0; thread < threads; ++thread) {
    parts.push_back(std::async(std::launch::async, [&, own = even_part(total, threads, thread)] {
      std::vector<frontend::Completion> part;
      for (int64_t index = own.begin; index < own.end && !settings.interrupted(); ++index)
        part.push_back(read_request(requests[index], index, context, limits, settings));
      return part;
    }));
  }
  std::vector<frontend::Completion> completions;
  completions.reserve(total);
  for (auto& part : parts) std::ranges::move(part.get(), std::back_inserter(completions));
  if (std::ssize(completions) < total) return std::nullopt;
  return completions;
}

std::optional<std::vector<std::string>> run_batch(std::vector<frontend::Completion> completions,
                                                  engine::Generator& generator,
                                                  const BatchSettings& settings) {
  std::vector<std::string> outputs(completions.size());
  frontend::BoundedQueue<frontend::CompletionPool::Finished> finished(INT64_MAX, INT64_MAX);
  std::future<void> writer = std::async(std::launch::async, [&] {
    while (const auto next = finished.pop(std::nullopt)) outputs[next->key] = output_json(next->completion);
  });
  bool complete = false;
  finished.close_after([&] {
    complete = step_through(completions, generator, settings, [&](frontend::CompletionPool::Finished next) {
      finished.push(std::move(next), 0);
    });
  });
  writer.get();
  if (!complete) return std::nullopt;
  return outputs;
}

}  // namespace infer_dist::python
