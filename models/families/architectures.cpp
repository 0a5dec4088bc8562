#include "models/families/architectures.h"

#include <algorithm>
#include <cctype>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::models {
namespace {

// transformers names a class after its family and then its head, as in LlamaForCausalLM. A name that ends in
// plain "Model" is a model saved without a head, which works if the head is tied to the embedding.
constexpr std::string_view generating_endings[] = {"forcausallm", "forconditionalgeneration", "lmheadmodel",
                                                   "doubleheadsmodel", "model"};

std::string letters_and_digits(std::string_view name) {
  std::string kept;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) kept += static_cast<char>(std::tolower(letter));
  }
  return kept;
}

bool generates(std::string_view architecture, std::string_view model_type, bool has_own_code) {
  const std::string name = letters_and_digits(architecture);
  // Fine-tunes often name the class of a related family, and transformers then goes by `model_type`. But if
  // the model ships its own code (`auto_map`), another class name means another model.
  if (name.ends_with("forcausallm") && !has_own_code) return true;
  const std::string family = letters_and_digits(model_type);
  return std::ranges::any_of(generating_endings, [&](std::string_view ending) {
    if (!name.ends_with(ending)) return false;
    const std::string stem = name.substr(0, name.size() - ending.size());
    return stem == family || stem + "text" == family;
  });
}

}  // namespace

void require_generating_architecture(const Config& config) {
  const std::vector<std::string> architectures = config.texts("architectures");
  const std::string model_type = config.text("model_type");
  const bool has_own_code = config.has("auto_map");
  const auto is_generator = [&](const std::string& name) {
    return generates(name, model_type, has_own_code);
  };
  if (architectures.empty() || std::ranges::any_of(architectures, is_generator)) return;
  config.refuse(
      "architectures",
      fmt::format("but {} is not supported: only transformers' own text generator of the type {} is",
                  quote(architectures.front()), quote(model_type)));
}

}  // namespace infer_dist::models
