#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"
#include "text/grammar/json_node.h"

namespace infer_dist::text {

// The description of a constraint, which the frontend sends to the engine with each sequence. Together with
// the stop tokens, it decides which tokens the sequence may generate.
struct GrammarSource {
  enum class Kind : int32_t { json_schema, choice, calls_only, regex };
  enum class Reasoning : int32_t { none, may_open, open };

  struct Settings {
    Kind kind = Kind::json_schema;
    // 1 if no text precedes the output, in which case the decoder may strip its leading space. It is not a
    // bool, because Settings is copied as bytes and must have no padding.
    int32_t starts_text = 0;
    // Whether free reasoning may come first. The constraint then begins after its closing marker.
    Reasoning reasoning = Reasoning::none;
    // The reasoning markers' tokens. -1 means that the marker is spelled out as `open_text` or `close_text`.
    int32_t open_token = -1;
    int32_t close_token = -1;
    JsonSpacing spacing = JsonSpacing::free;
    // Unless -1, the output is free until this token appears outside the reasoning. The grammar begins with
    // this token.
    int32_t trigger_token = -1;
  };

  Settings settings;
  std::string_view json;   // the answer's schema, its list of choices, or its bare regular expression
  std::string_view calls;  // a serialised Structure of tool calls that may replace the answer, or empty
  std::string_view open_text;
  std::string_view close_text;

  // Serialises it into the string that the engine carries with a sequence.
  std::string pack() const;
  // The result points into `packed`.
  static GrammarSource unpack(std::string_view packed);

  // Throws GrammarError.
  Grammar compile(const Alphabet& alphabet) const;
};

}  // namespace infer_dist::text
