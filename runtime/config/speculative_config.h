#pragma once

#include <cstdint>
#include <string>

namespace infer_dist::runtime {

// The parsed JSON of --speculative-config. docs/speculation.md describes each key.
struct SpeculativeConfig {
  std::string text;            // the JSON itself, for `plan` to repeat in the command that it prints
  std::string model;           // the draft model, or empty for prompt lookup
  int32_t most_drafts = 4;     // per sequence and step
  int32_t shortest_match = 2;  // prompt lookup's n-gram lengths, in tokens
  int32_t longest_match = 8;
  bool back_off = true;  // draft less where drafts do not pay
};

// Throws an InputError for a wrong value, and for a key that is unknown or does not suit the method.
SpeculativeConfig parse_speculative_config(const std::string& text);

}  // namespace infer_dist::runtime
