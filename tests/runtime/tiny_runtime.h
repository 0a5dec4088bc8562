#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/base/file.h"
#include "runtime/runtime.h"

// Runs examples/tiny-llama on the CPU, and knows what transformers answers for it.

namespace infer_dist::runtime {

inline RuntimeConfig tiny_config(engine::LayoutFlags layout = {}) {
  return {.model = {.name = "examples/tiny-llama"},
          .device = {.kind = DeviceChoice::cpu},
          .parallel = {.layout = layout}};
}

struct GreedyCase {
  engine::SequenceRequest request;
  std::vector<int32_t> tokens;  // transformers' greedy continuation
};

inline GreedyCase greedy_case(int index) {
  const nlohmann::json cases = nlohmann::json::parse(read_file("examples/tiny-llama/expected.json"))["cases"];
  const auto tokens = cases.at(index).at("greedy").get<std::vector<int32_t>>();
  return {{.prompt = cases.at(index).at("prompt").get<std::vector<int32_t>>(),
           .max_tokens = static_cast<int32_t>(tokens.size()),
           .sampling = {.temperature = 0}},
          tokens};
}

using TokensById = std::map<engine::SequenceId, std::vector<int32_t>>;

inline TokensById poll_until_idle(Runtime& runtime) {
  TokensById tokens;
  while (!runtime.idle()) {
    for (const engine::SequenceUpdate& update : runtime.poll()) {
      for (const engine::ScoredToken& scored : update.tokens) tokens[update.id].push_back(scored.token);
    }
  }
  return tokens;
}

}  // namespace infer_dist::runtime
