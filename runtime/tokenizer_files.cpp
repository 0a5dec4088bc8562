#include "runtime/tokenizer_files.h"

#include <algorithm>

#include "core/base/error.h"
#include "dist/agreement.h"
#include "frontend/protocol/context.h"
#include "frontend/protocol/hash.h"
#include "weights/formats/checkpoint.h"
#include "weights/formats/index.h"
#include "weights/hub/hub.h"

namespace infer_dist::runtime {
namespace {

// The documents that describe the weights. All others belong to the tokenizer.
constexpr std::string_view weight_documents[] = {"config.json", "generation_config.json",
                                                 "hf_quant_config.json"};

weights::Documents read_tokenizer_documents(const std::string& name, const ModelConfig& config) {
  // As in vLLM, --revision also applies to a tokenizer from the hub.
  const bool inherits_revision = config.tokenizer_revision.empty() && !weights::is_present(name);
  const std::filesystem::path folder = weights::resolve_model(
      name, {.weights = false,
             .progress = stderr,
             .revision = inherits_revision ? config.revision : config.tokenizer_revision,
             .required_document = "tokenizer.json"});
  if (!std::filesystem::is_directory(folder))
    throw InputError("name the folder of {}, not a file in it", name);

  weights::Documents documents;
  if (weights::is_present(folder / weights::model_file_name)) {
    documents = weights::open_documents_only(folder)->documents();
  } else {
    for (const std::string_view file : weights::document_names) {
      if (weights::is_present(folder / file)) documents.emplace(file, weights::read_document(folder / file));
    }
  }
  std::erase_if(documents,
                [](const auto& entry) { return std::ranges::count(weight_documents, entry.first) > 0; });
  if (!documents.contains("tokenizer.json"))
    throw InputError("{} has no tokenizer.json. {}", name, frontend::tokenizer_file_advice);
  for (const auto& [file, text] : documents) {
    if (text.empty()) throw InputError("{}: {} is empty", name, file);
  }
  return documents;
}

}  // namespace

std::string TokenizerFiles::hash() const {
  uint64_t sum = 0;
  for (const auto& [file, text] : documents)
    sum += frontend::stable_hash(text, frontend::stable_hash(file, 0));
  return frontend::hash_text(sum);
}

std::optional<TokenizerFiles> open_other_tokenizer(Communicator& world, const ModelConfig& config) {
  const std::string name = config.tokenizer.empty() ? config.name : config.tokenizer;
  const bool same_revision =
      config.tokenizer_revision.empty() || config.tokenizer_revision == config.revision;
  // Random weights have no tokenizer unless one is named.
  if (name == config.name && same_revision && (config.tokenizer.empty() || !config.random_weights))
    return std::nullopt;

  weights::Documents read;
  dist::run_on_first(world, [&] {
    try {
      read = read_tokenizer_documents(name, config);
    } catch (const InputError& error) {
      throw InputError("--tokenizer: {}", error.what());
    }
  });
  TokenizerFiles files{name};
  for (const std::string_view file : weights::document_names) {
    std::string text = dist::broadcast_text(world, read[std::string(file)], 0);
    if (!text.empty()) files.documents.emplace(file, std::move(text));
  }
  return files;
}

}  // namespace infer_dist::runtime
