#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generator.h"
#include "frontend/chat/reasoning.h"

namespace infer_dist::frontend {

// The output so far of one of a request's `n` samples: an entry of OpenAI's `choices`. Its members only ever
// grow, so they can be streamed.
struct Choice {
  std::string text;  // excludes the prompt, and a tail that may still become a stop string
  std::vector<int32_t> tokens;
  // One entry per token, if the request asks for logprobs. The offsets count code points of `text`.
  std::vector<engine::ScoredToken> scores;
  std::vector<int64_t> text_offsets;
  std::string_view finish_reason;             // "stop" or "length"; empty while the choice runs
  std::optional<size_t> stop_string;          // the index of the request's stop string that ended it
  std::optional<ReasoningSplitter> splitter;  // set if the output may begin with reasoning

  ReasoningSplit parts() const { return splitter ? splitter->split(text) : ReasoningSplit{.answer = text}; }
};

}  // namespace infer_dist::frontend
