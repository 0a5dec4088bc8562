#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"

namespace infer_dist {

// All that decides which tokens a sequence may write, besides its stop tokens.
struct GrammarSource {
  enum class Kind : int32_t { json_schema, choice };
  enum class Reasoning : int32_t { none, may_open, open };

  struct Settings {
    Kind kind = Kind::json_schema;
    // 1 if no text is decoded before the output, so that the decoder may strip its first space.
    int32_t starts_text = 0;
    // A block of any tokens may come first. The constraint begins after `close_token`.
    Reasoning reasoning = Reasoning::none;
    int32_t open_token = -1;
    int32_t close_token = -1;
  };

  Settings settings;
  std::string_view json;  // the schema, or the list of choices

  // As the engine carries it.
  std::string pack() const;
  // The result points into `packed`.
  static GrammarSource unpack(std::string_view packed);

  // Throws GrammarError.
  Grammar compile(const Alphabet& alphabet) const;
};

}  // namespace infer_dist
