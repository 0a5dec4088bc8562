#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "frontend/chat/reasoning.h"

namespace infer_dist {

class ChatTemplate;
struct ToolCallFormat;
struct ChatTemplateFiles;

// Each is empty unless it was given.
struct ChatFlags {
  std::string chat_template;  // a file's path, or the template itself
  std::string reasoning_parser;
};

// What chats need besides the rest of ModelContext.
struct ChatContext {
  std::shared_ptr<const ChatTemplate> chat_template;
  std::string refusal = "the model has no chat template";  // why that is null
  const ToolCallFormat* call_format = nullptr;             // how the model writes tool calls
  std::string call_format_refusal;                         // why that is null
  std::optional<ReasoningBlock> reasoning;
  int64_t now = 0;                              // for templates, in seconds since 1970
  std::map<std::string, std::string> settings;  // for JobIdentity::settings

  // Throws RequestError if there is none.
  const ChatTemplate& require_template() const;
};

// A wrong flag is an InputError. A fault in the model's own template is not, since completions need none.
ChatContext make_chat_context(const ChatFlags& flags, ChatTemplateFiles files, const Tokenizer* tokenizer);

}  // namespace infer_dist
