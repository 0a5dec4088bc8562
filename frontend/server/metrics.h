#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace infer_dist::frontend {

// The counters and histograms behind /metrics. Thread-safe.
class ServerMetrics {
 public:
  // The values that the engine's thread publishes after each step.
  struct Engine {
    int64_t running_prompts = 0;
    int64_t waiting_prompts = 0;
    int64_t held_pages = 0;
    int64_t prompt_tokens = 0;
    int64_t cached_tokens = 0;
    int64_t generated_tokens = 0;
  };

  void set_engine(const Engine& engine);
  void count_response(int status);
  void count_abandoned();
  void time_first_token(double seconds);
  void time_request(double seconds);

  // In Prometheus's text format.
  std::string text(int64_t open_requests, int64_t pages) const;

 private:
  struct Histogram {
    static constexpr std::array bounds = {0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0};

    std::array<int64_t, bounds.size() + 1> counts{};
    double sum = 0;

    void add(double seconds);
    std::string lines(const char* name) const;
  };

  mutable std::mutex mutex_;
  Engine engine_;
  std::map<int, int64_t> responses_;  // counts by HTTP status
  int64_t abandoned_ = 0;
  Histogram first_tokens_;
  Histogram requests_;
};

}  // namespace infer_dist::frontend
