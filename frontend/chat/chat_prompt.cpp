#include "frontend/chat/chat_prompt.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/chat/answer_opening.h"
#include "frontend/chat/reasoning_effort.h"
#include "frontend/chat/tool_use.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_prompt.h"
#include "text/chat/chat_template.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist::frontend {
namespace {

void check_template_variables(const nlohmann::json& body) {
  const Field variables = Field::of(body, "chat_template_kwargs");
  if (!variables) return;
  if (!variables.value().is_object()) variables.refuse("an object");
  for (const char* name :
       {"messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template"}) {
    if (!variables.value().contains(name)) continue;
    throw RequestError(error_codes::invalid_request, "{} belongs beside chat_template_kwargs, not in it",
                       name);
  }
}

// `documents` may be a field, as in vLLM, or a member of chat_template_kwargs, as in transformers.
text::jinja::Value read_documents(text::jinja::Arena& arena, text::jinja::Value fields) {
  const text::jinja::Value field = text::jinja::member_of(arena, fields, "documents");
  const text::jinja::Value keyword = text::jinja::member_of(
      arena, text::jinja::member_of(arena, fields, "chat_template_kwargs"), "documents");
  if (!field.is(text::jinja::Kind::none) && !keyword.is(text::jinja::Kind::none)) {
    throw RequestError(error_codes::invalid_request,
                       "give documents beside chat_template_kwargs or in it, not both");
  }
  const text::jinja::Value documents = field.is(text::jinja::Kind::none) ? keyword : field;
  const auto is_object = [](text::jinja::Value document) { return document.is(text::jinja::Kind::dict); };
  if (documents.is(text::jinja::Kind::none) ||
      (documents.is(text::jinja::Kind::list) && std::ranges::all_of(documents.items(), is_object))) {
    return documents;
  }
  throw RequestError(error_codes::invalid_request, "documents must be a list of objects, such as {}",
                     R"({"title": "...", "text": "..."})");
}

text::Chat read_chat(text::jinja::Arena& arena, const RequestBody& body, const CompletionRequest& request) {
  check_template_variables(body.fields);
  // Parse the raw text again: templates print keys in their order, which `body.fields` has lost.
  const text::jinja::Value fields = text::jinja::read_json(arena, body.text).value();
  text::Chat chat{text::read_messages(arena, text::jinja::member_of(arena, fields, "messages"))};
  if (request.chat->tool_use) chat.tools = text::jinja::member_of(arena, fields, "tools");
  chat.documents = read_documents(arena, fields);
  if (const text::jinja::Value variables = text::jinja::member_of(arena, fields, "chat_template_kwargs");
      variables.is_true()) {
    chat.variables = variables.items();
  }
  chat.continue_final_message = Field::of(body.fields, "continue_final_message").boolean_or(false);
  chat.add_generation_prompt = Field::of(body.fields, "add_generation_prompt")
                                   .boolean_or(!chat.continue_final_message && !request.scores_prompt());
  if (chat.add_generation_prompt && chat.continue_final_message) {
    throw RequestError(error_codes::invalid_request,
                       "add_generation_prompt and continue_final_message exclude each other");
  }
  return chat;
}

struct RenderedChat {
  std::string text;
  std::vector<int32_t> tokens;
  bool left_token_as_text = false;
  const text::TurnMarkup* markup = nullptr;
};

RenderedChat render_and_encode(const text::Chat& chat, const ModelContext& context,
                               engine::GeneratorLimits limits, bool add_special_tokens,
                               const std::optional<AnswerOpening>& opening) {
  text::ChatPrompt prompt = context.chat.require_template().prompt(chat, context.chat.now);
  if (opening) opening->apply(prompt);
  text::ChatTokens tokens;
  try {
    tokens = text::encode_chat(prompt, *context.tokenizer, add_special_tokens);
  } catch (const Error& error) {
    throw RequestError(error_codes::invalid_request, "cannot tokenise the prompt: {}", error.what());
  }
  require_in_vocabulary(tokens.ids, limits);
  return {std::move(prompt.text), std::move(tokens.ids), tokens.left_token_as_text, prompt.markup};
}

// Binary-searches for the longest part of the last user message with which the chat fits in `keep` tokens.
// Each attempt renders and tokenises the whole chat, since templates trim text and tokens merge across it.
template <typename Render>
RenderedChat truncate_chat(const text::Chat& chat, int64_t keep, bool drop_end, const Render& render) {
  const auto user =
      std::ranges::find(chat.messages.rbegin(), chat.messages.rend(), "user", &text::ChatMessage::role);
  if (user == chat.messages.rend()) {
    throw RequestError(error_codes::context_length_exceeded,
                       "the chat has more than {} tokens, and no user message to truncate", keep);
  }
  const auto render_with = [&](size_t bytes) {
    text::Chat cut = chat;
    text::ChatMessage& message = cut.messages.rbegin()[user - chat.messages.rbegin()];
    if (drop_end) {
      message.keep_first(bytes);
    } else {
      message.keep_last(bytes);
    }
    return render(cut);
  };
  RenderedChat best = render_with(0);
  if (std::ssize(best.tokens) > keep) {
    throw RequestError(error_codes::context_length_exceeded,
                       "the chat has {} tokens without its last user message, and cannot be truncated to {}",
                       best.tokens.size(), keep);
  }
  for (size_t fits = 0, too_many = user->text_bytes(); fits + 1 < too_many;) {
    // Grow from below, so that a very long message is never rendered at anything like its full length.
    const size_t bytes = std::min(fits + (too_many - fits) / 2, 2 * fits + 4 * static_cast<size_t>(keep));
    RenderedChat tried = render_with(bytes);
    const bool fitted = std::ssize(tried.tokens) <= keep;
    (fitted ? fits : too_many) = bytes;
    if (fitted) best = std::move(tried);
  }
  return best;
}

std::string_view error_code_of(text::jinja::TemplateError::Cause cause) {
  if (cause == text::jinja::TemplateError::Cause::failed) return error_codes::invalid_request;
  return cause == text::jinja::TemplateError::Cause::limit ? error_codes::request_too_large
                                                           : error_codes::unsupported_request;
}

}  // namespace

void read_chat_prompt(const RequestBody& body, const ModelContext& context, engine::GeneratorLimits limits,
                      int64_t keep, CompletionRequest& request) try {
  context.chat.require_template();
  ChatSettings& settings = request.chat.emplace();
  settings.tool_use = read_tool_use(body, context);
  text::jinja::Arena arena;
  text::Chat chat = read_chat(arena, body, request);
  apply_reasoning_effort(body.fields, context.chat.require_template(), arena, chat);

  // The default is false for chats, because templates write their special tokens themselves.
  const bool add_special_tokens = Field::of(body.fields, "add_special_tokens").boolean_or(false);
  const bool drop_end = truncates_from_right(body.fields);
  std::optional<AnswerOpening> opening;
  if (request.scores_choices() && chat.add_generation_prompt) {
    default_to_no_thinking(arena, chat);
    opening.emplace(context.chat.require_template(), chat, context.chat.now);
  }
  const auto render = [&](const text::Chat& shown) {
    return render_and_encode(shown, context, limits, add_special_tokens, opening);
  };
  RenderedChat prompt = render(chat);
  const int64_t whole_length = std::ssize(prompt.tokens);
  if (whole_length > keep) prompt = truncate_chat(chat, keep, drop_end, render);
  request.prompt = std::move(prompt.tokens);
  request.truncated_prompt_tokens = whole_length - std::ssize(request.prompt);

  const text::ChatMessage& last = chat.messages.back();
  const std::string_view last_text = last.joined_text(arena);
  settings.continues_message = !chat.add_generation_prompt;
  if (request.echo && last.role == "assistant") settings.echoed_content = last_text;
  if (context.chat.reasoning && !request.scoring) {
    // How much of the prompt's end is the message being continued. The template may have trimmed that
    // message.
    const size_t continued = !chat.continue_final_message       ? 0
                             : prompt.text.ends_with(last_text) ? last_text.size()
                                                                : text::jinja::strip(last_text).size();
    request.reasoning = reasoning_after(prompt.text, continued, *context.chat.reasoning);
  }
  settings.has_special_content = prompt.left_token_as_text;
  settings.markup = prompt.markup;
} catch (const text::jinja::TemplateError& error) {
  throw RequestError(error_code_of(error.cause()), "{}", error.what());
}

}  // namespace infer_dist::frontend
