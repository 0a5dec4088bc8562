#include "runtime/model_text.h"

#include "core/base/error.h"
#include "frontend/job/batch_job.h"
#include "runtime/log.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/legacy_files.h"

namespace infer_dist::runtime {
namespace {

// Returns "" for a missing file. An empty file is refused, since it would pass for a missing one.
std::string text_or_nothing(const ModelFiles& model, std::string_view name,
                            const std::optional<std::string>& text) {
  if (text && text->empty()) throw InputError("{}: {} is empty", model.given_name, name);
  return text.value_or("");
}

std::string document_or_nothing(const ModelFiles& model, std::string_view name) {
  return text_or_nothing(model, name, model.checkpoint->document(name));
}

std::string tokenizer_file_or_nothing(const ModelFiles& model, std::string_view name) {
  return text_or_nothing(model, name, model.tokenizer_document(name));
}

std::string tokenizer_config_of(const ModelFiles& model) {
  const auto optional_document = [&](std::string_view name) {
    return model.tokenizer_document(name).value_or("");
  };
  return text::merge_legacy_token_files(
      {optional_document("tokenizer.json"), tokenizer_file_or_nothing(model, "tokenizer_config.json"),
       optional_document("special_tokens_map.json"), optional_document("added_tokens.json")});
}

std::string generation_config_of(const ModelFiles& model, const RequestConfig& requests) {
  constexpr std::string_view name = "generation_config.json";
  if (!requests.has_generation_config_folder()) return document_or_nothing(model, name);
  try {
    const std::filesystem::path path = std::filesystem::path(requests.generation_config) / name;
    std::string text = weights::read_document(path);
    if (text.empty()) throw InputError("{} is empty", path.string());
    return text;
  } catch (const InputError& error) {
    throw InputError("--generation-config must be auto, vllm or a folder with that file: {}", error.what());
  }
}

}  // namespace

std::optional<text::Tokenizer> read_tokenizer(const ModelFiles& model) {
  const std::string json = model.random_weights && !model.other_tokenizer
                               ? ""
                               : tokenizer_file_or_nothing(model, "tokenizer.json");
  if (json.empty()) return std::nullopt;
  return text::Tokenizer(json, tokenizer_config_of(model));
}

ModelText::ModelText(const ModelFiles& model, const RequestConfig& requests, bool reproducible)
    : tokenizer(read_tokenizer(model)) {
  if (tokenizer) {
    context.tokenizer = &*tokenizer;
    context.grammars = &grammars.emplace(*tokenizer, model.spec.vocabulary);
  }
  context.model_name = requests.served_model_name.empty() ? model.name : requests.served_model_name;
  const std::string generation_config = generation_config_of(model, requests);
  // As in vLLM, --generation-config vllm drops the model's defaults but keeps its EOS tokens.
  context.defaults = frontend::resolve_defaults(
      requests.defaults, requests.generation_config == "vllm" ? "" : generation_config);
  context.end_of_sequence_ids =
      frontend::end_of_sequence_ids(document_or_nothing(model, "config.json"), generation_config,
                                    tokenizer_config_of(model), context.tokenizer);
  // Only chats need these files, so an empty one is not refused here.
  const auto chat_document = [&](std::string_view name) {
    return model.tokenizer_document(name).value_or("");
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
