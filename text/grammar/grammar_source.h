#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"
#include "text/grammar/json_node.h"

namespace infer_dist {

// All that decides which tokens a sequence may write, besides its stop tokens.
struct GrammarSource {
  enum class Kind : int32_t { json_schema, choice, calls_only };
  enum class Reasoning : int32_t { none, may_open, open };

  struct Settings {
    Kind kind = Kind::json_schema;
    // 1 if no text is decoded before the output, so that the decoder may strip its first space.
    int32_t starts_text = 0;
    // Free text may come first, between two markers. The constraint begins after the second.
    Reasoning reasoning = Reasoning::none;
    // The markers' tokens, or -1 for a marker that is written as `open_text` or `close_text`.
    int32_t open_token = -1;
    int32_t close_token = -1;
    JsonSpacing spacing = JsonSpacing::free;
    // If not -1, the output is free until this token comes outside its reasoning. The grammar begins with it.
    int32_t trigger_token = -1;
  };

  Settings settings;
  std::string_view json;   // the answer's schema, or its list of choices
  std::string_view calls;  // a Structure of tool calls that may replace the answer, or empty
  std::string_view open_text;
  std::string_view close_text;

  // As the engine carries it.
  std::string pack() const;
  // The result points into `packed`.
  static GrammarSource unpack(std::string_view packed);

  // Throws GrammarError.
  Grammar compile(const Alphabet& alphabet) const;
};

}  // namespace infer_dist
