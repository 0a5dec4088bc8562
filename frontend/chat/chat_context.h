#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "frontend/chat/reasoning.h"

// Loads what chat requests need from a model: its template, its tool call format and its reasoning markers.

namespace infer_dist::text {
class ChatTemplate;
struct ChatTemplateFiles;
}  // namespace infer_dist::text

namespace infer_dist::frontend {

struct ToolCallFormat;

// --chat-template and --reasoning-parser. Each is empty if it was not given.
struct ChatFlags {
  std::string chat_template;  // a file's path, or the template itself
  std::string reasoning_parser;
};

// The chat part of ModelContext.
struct ChatContext {
  std::shared_ptr<const text::ChatTemplate> chat_template;
  std::string refusal = "the model has no chat template";  // the error if `chat_template` is null
  const ToolCallFormat* call_format = nullptr;             // how the model writes tool calls
  std::string call_format_refusal;                         // the error if `call_format` is null
  std::optional<ReasoningBlock> reasoning;
  int64_t now = 0;                              // the date that templates see, in seconds since 1970
  std::map<std::string, std::string> settings;  // the flags, as a job records them

  // Throws RequestError with `refusal` if the model has no usable template.
  const text::ChatTemplate& require_template() const;
};

// Throws InputError for a wrong flag. A missing or broken template of the model's own only fails chat
// requests later, since completions do not need it.
ChatContext make_chat_context(const ChatFlags& flags, text::ChatTemplateFiles files,
                              const text::Tokenizer* tokenizer);

}  // namespace infer_dist::frontend
