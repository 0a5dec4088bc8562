#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generator.h"
#include "frontend/chat/reasoning.h"

namespace infer_dist {

// One sample's output so far. Everything in it only grows, so it can be streamed.
struct Choice {
  std::string text;  // without the prompt, and without what may be the beginning of a stop string
  std::vector<int32_t> tokens;
  // One for each token, when log-probabilities were asked for. Offsets count characters of `text`.
  std::vector<ScoredToken> scores;
  std::vector<int64_t> text_offsets;
  std::string_view finish_reason;             // "stop" or "length"; empty until then
  std::optional<ReasoningSplitter> splitter;  // if the text may begin with reasoning

  ReasoningSplit parts() const { return splitter ? splitter->split(text) : ReasoningSplit{.answer = text}; }
};

}  // namespace infer_dist
