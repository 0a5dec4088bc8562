#include "frontend/chat/chat_context.h"

#include <filesystem>

#include "core/base/file.h"
#include "frontend/chat/format_detection.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/request_error.h"
#include "text/chat/chat_template.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

std::string given_template(const std::string& flag) {
  std::error_code too_long;
  if (flag.find('{') != std::string::npos && !std::filesystem::exists(flag, too_long)) return flag;
  std::string text = read_file(flag);
  // Drop a byte order mark left by an editor, which would otherwise begin every prompt.
  if (text.starts_with(text::byte_order_mark)) text.erase(0, text::byte_order_mark.size());
  if (text.empty()) throw InputError("{} is empty", flag);
  return text;
}

}  // namespace

const text::ChatTemplate& ChatContext::require_template() const {
  if (!chat_template) throw RequestError(error_codes::unsupported_request, "{}", refusal);
  return *chat_template;
}

ChatContext make_chat_context(const ChatFlags& flags, text::ChatTemplateFiles files,
                              const text::Tokenizer* tokenizer) {
  // Only the flags are recorded as settings. The model's own template is covered by the model's hash.
  ChatContext context;
  if (!flags.reasoning_parser.empty()) {
    context.reasoning = find_reasoning_block(flags.reasoning_parser, tokenizer);
    context.settings["reasoning_parser"] = flags.reasoning_parser;
  }
  try {
    if (tokenizer == nullptr) throw InputError("chats need a tokenizer, and the model has none");
    if (!flags.chat_template.empty()) {
      files.template_jinja = given_template(flags.chat_template);
      files.tool_use_jinja.clear();
      context.settings["chat_template"] = hash_text(stable_hash(files.template_jinja, 0));
    }
    context.chat_template = std::make_shared<const text::ChatTemplate>(files);
  } catch (const InputError& error) {
    if (!flags.chat_template.empty()) throw InputError("--chat-template: {}", error.what());
    context.refusal = fmt::format("{}; send prompts{}", error.what(),
                                  tokenizer == nullptr ? "" : ", or give --chat-template");
    return context;
  }
  try {
    context.call_format = &detect_tool_call_format(*context.chat_template);
  } catch (const InputError& error) {
    context.call_format_refusal = error.what();
  }
  return context;
}

}  // namespace infer_dist::frontend
