#include "runtime/model_text.h"

#include "core/base/error.h"
#include "frontend/job/batch_job.h"
#include "runtime/log.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/legacy_files.h"

namespace infer_dist::runtime {
namespace {

// Returns "" for a missing file. An empty file is refused, since it would pass for a missing one.
std::string document_or_nothing(const ModelFiles& model, std::string_view name) {
  const std::optional<std::string> text = model.checkpoint->document(name);
  if (text && text->empty()) throw InputError("{}: {} is empty", model.given_name, name);
  return text.value_or("");
}

std::string tokenizer_config_of(const ModelFiles& model) {
  const auto optional_document = [&](std::string_view name) {
    return model.checkpoint->document(name).value_or("");
  };
  return text::merge_legacy_token_files(
      {optional_document("tokenizer.json"), document_or_nothing(model, "tokenizer_config.json"),
       optional_document("special_tokens_map.json"), optional_document("added_tokens.json")});
}

}  // namespace

std::optional<text::Tokenizer> read_tokenizer(const ModelFiles& model) {
  const std::string json = model.random_weights ? "" : document_or_nothing(model, "tokenizer.json");
  if (json.empty()) return std::nullopt;
  return text::Tokenizer(json, tokenizer_config_of(model));
}

ModelText::ModelText(const ModelFiles& model, const RequestConfig& requests, bool reproducible)
    : tokenizer(read_tokenizer(model)) {
  const auto document = [&](std::string_view name) { return document_or_nothing(model, name); };
  if (tokenizer) {
    context.tokenizer = &*tokenizer;
    context.grammars = &grammars.emplace(*tokenizer, model.spec.vocabulary);
  }
  context.model_name = model.name;
  context.defaults = frontend::resolve_defaults(requests.defaults, document("generation_config.json"));
  context.end_of_sequence_ids =
      frontend::end_of_sequence_ids(document("config.json"), document("generation_config.json"),
                                    tokenizer_config_of(model), context.tokenizer);
  // Only chats need these files, so an empty one is not refused here.
  const auto chat_document = [&](std::string_view name) {
    return model.checkpoint->document(name).value_or("");
  };
  context.chat = frontend::make_chat_context(
      requests.chat,
      {chat_document("chat_template.jinja"), chat_document("chat_template.json"),
       chat_document("tokenizer_config.json"), chat_document("special_tokens_map.json"),
       chat_document("additional_chat_templates/tool_use.jinja")},
      context.tokenizer);
  context.chat.now = frontend::creation_time(reproducible);
  frontend::check_default_fields(context, {model.spec.vocabulary, model.spec.max_positions});
}

void ModelText::print_defaults() const {
  say("defaults: " + context.defaults.description);
  if (!tokenizer)
    return say(fmt::format("there is no tokenizer, so prompts and results are token ids. {}",
                           frontend::tokenizer_file_advice));
  for (const std::string& warning : tokenizer->warnings()) say("warning: " + warning);
}

}  // namespace infer_dist::runtime
