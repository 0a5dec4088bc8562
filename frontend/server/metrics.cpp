#include "frontend/server/metrics.h"

#include <fmt/core.h>

#include <algorithm>

namespace infer_dist::frontend {

void ServerMetrics::Histogram::add(double seconds) {
  ++counts.at(std::ranges::lower_bound(bounds, seconds) - bounds.begin());
  sum += seconds;
}

std::string ServerMetrics::Histogram::lines(const char* name) const {
  std::string text;
  int64_t count = 0;
  for (size_t index = 0; index < counts.size(); ++index) {
    count += counts.at(index);
    text += fmt::format("infer_dist_{}_bucket{{le=\"{}\"}} {}\n", name,
                        index < bounds.size() ? fmt::format("{}", bounds.at(index)) : "+Inf", count);
  }
  return text + fmt::format("infer_dist_{0}_sum {1}\ninfer_dist_{0}_count {2}\n", name, sum, count);
}

void ServerMetrics::set_engine(const Engine& engine) {
  const std::scoped_lock lock(mutex_);
  engine_ = engine;
}

void ServerMetrics::count_response(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

void ServerMetrics::count_abandoned() {
  const std::scoped_lock lock(mutex_);
  ++abandoned_;
}

void ServerMetrics::time_first_token(double seconds) {
  const std::scoped_lock lock(mutex_);
  first_tokens_.add(seconds);
}

void ServerMetrics::time_request(double seconds) {
  const std::scoped_lock lock(mutex_);
  requests_.add(seconds);
}

std::string ServerMetrics::text(int64_t open_requests, int64_t pages) const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  const auto declare = [&](const char* name, const char* type, const char* help) {
    text += fmt::format("# HELP infer_dist_{0} {1}\n# TYPE infer_dist_{0} {2}\n", name, help, type);
    return name;
  };
  const auto add = [&](const char* name, int64_t value, const char* help) {
    declare(name, std::string_view(name).ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("infer_dist_{} {}\n", name, value);
  };
  add("requests_open", open_requests, "POST requests between their headers and the end of their response.");
  add("prompts_running", engine_.running_prompts, "Prompts that the engine has.");
  add("prompts_waiting", engine_.waiting_prompts, "Prompts that wait for room in the engine's queue.");
  add("kv_cache_pages", pages, "Pages of all replicas.");
  add("kv_cache_pages_held", engine_.held_pages, "Pages that sequences hold.");
  add("prompt_tokens_total", engine_.prompt_tokens, "Tokens of the prompts given to the engine.");
  add("cached_tokens_total", engine_.cached_tokens, "Prompt tokens from the prefix cache, for each choice.");
  add("generated_tokens_total", engine_.generated_tokens, "Generated tokens.");
  add("requests_abandoned_total", abandoned_, "Requests whose client went away before their end.");
  declare("responses_total", "counter", "Responses to POST requests, by status.");
  for (const auto& [status, count] : responses_)
    text += fmt::format("infer_dist_responses_total{{status=\"{}\"}} {}\n", status, count);
  const char* name = declare("first_token_seconds", "histogram", "From a parsed request to its first token.");
  text += first_tokens_.lines(name);
  name = declare("request_seconds", "histogram", "From a parsed request to its last token.");
  return text + requests_.lines(name);
}

}  // namespace infer_dist::frontend
