#pragma once

#include <cstdint>
#include <string>

namespace infer_dist {

// What --speculative-config says. docs/speculation.md describes each key.
struct SpeculativeConfig {
  std::string text;   // as it was given
  std::string model;  // empty for prompt lookup
  int32_t most_drafts = 4;
  int32_t shortest_match = 2;
  int32_t longest_match = 8;
  bool back_off = true;
};

// A key that is unknown, or does not suit the method, is an InputError like any wrong value.
SpeculativeConfig parse_speculative_config(const std::string& text);

}  // namespace infer_dist
