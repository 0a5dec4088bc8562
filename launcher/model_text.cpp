#include "launcher/model_text.h"

#include "core/error.h"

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
}

}  // namespace infer_dist
