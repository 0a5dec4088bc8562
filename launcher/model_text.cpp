#include "launcher/model_text.h"

#include "core/error.h"
#include "frontend/batch_job.h"
#include "text/chat_template.h"

namespace infer_dist {

ModelText::ModelText(const Options& options, const ModelFiles& model) {
  const auto document = [&](std::string_view name) {
    const std::optional<std::string> text = model.checkpoint->document(name);
    if (text && text->empty()) throw InputError("{}: {} is empty", options.model, name);
    return text.value_or("");
  };
  const std::string tokenizer_json = options.random_weights ? "" : document("tokenizer.json");
  if (!tokenizer_json.empty())
    context.tokenizer = &tokenizer.emplace(tokenizer_json, document("tokenizer_config.json"));
  context.model_name = model.name;
  context.defaults = resolve_defaults(options.defaults, document("generation_config.json"));
  context.end_of_sequence_ids =
      end_of_sequence_ids(document("config.json"), document("generation_config.json"),
                          document("tokenizer_config.json"), context.tokenizer);
  // An empty one of these must not keep completions from running.
  const auto chat_document = [&](std::string_view name) {
    return model.checkpoint->document(name).value_or("");
  };
  context.chat =
      make_chat_context(options.chat_flags,
                        {chat_document("chat_template.jinja"), chat_document("chat_template.json"),
                         chat_document("tokenizer_config.json"), chat_document("special_tokens_map.json")},
                        context.tokenizer);
  context.chat.now = creation_time();
}

}  // namespace infer_dist
