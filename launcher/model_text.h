#pragma once

#include <optional>

#include "frontend/context.h"
#include "launcher/model_files.h"
#include "text/tokenizer.h"

namespace infer_dist {

// What requests need of a model's documents and of the flags. The context points at the tokenizer.
struct ModelText {
  std::optional<Tokenizer> tokenizer;
  ModelContext context;

  ModelText(const Options& options, const ModelFiles& model);
  ModelText(const ModelText&) = delete;
  ModelText& operator=(const ModelText&) = delete;
};

}  // namespace infer_dist
