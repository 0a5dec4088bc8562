#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/chat/chat_context.h"
#include "frontend/protocol/defaults.h"

// What parsing a request needs to know about the loaded model.

namespace infer_dist::text {
class GrammarChecker;
class Tokenizer;
}  // namespace infer_dist::text

namespace infer_dist::frontend {

// The remedy in error messages about a model without a tokenizer.
constexpr std::string_view tokenizer_file_advice =
    "Only tokenizer.json is read; to make it from a tokenizer.model or vocab.json, call transformers' "
    "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)";

// The model's tokenizer, request defaults and chat template. The engine's limits come separately, as
// GeneratorLimits.
struct ModelContext {
  std::string model_name;  // the name that results show, not a path
  // Not owned. When null, prompts are token ids, texts are empty and token ids are always returned.
  const text::Tokenizer* tokenizer = nullptr;
  text::GrammarChecker* grammars = nullptr;  // not owned; null without a tokenizer
  RequestDefaults defaults;
  std::vector<int32_t> end_of_sequence_ids;
  ChatContext chat;
};

}  // namespace infer_dist::frontend
