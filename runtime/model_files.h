#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/program/communicator.h"
#include "engine/plan/draft_plan.h"
#include "models/model_spec.h"
#include "runtime/config/config.h"
#include "runtime/tokenizer_files.h"
#include "weights/formats/checkpoint.h"

namespace infer_dist::runtime {

// An open model: its config is supported, and its tensors have the right names and shapes. No weight has been
// read yet.
struct ModelFiles {
  std::string given_name;  // as the user wrote it
  std::string name;        // as results show it: a hub name, or the last part of a path
  std::unique_ptr<weights::Checkpoint> checkpoint;
  models::ModelSpec spec;
  std::unique_ptr<weights::Checkpoint> random_weights;  // set for --load-format dummy
  std::unique_ptr<weights::Checkpoint>
      quantized;                      // set for --quantization; it reads from one of the two above
  std::unique_ptr<ModelFiles> draft;  // set if --speculative-config names a draft model
  std::string hub_commit;             // empty unless the model is from the hub
  std::optional<TokenizerFiles> other_tokenizer;  // set for --tokenizer

  // A file of the tokenizer or the chat template, such as "tokenizer.json".
  std::optional<std::string> tokenizer_document(std::string_view file) const;

  // Where the weights are loaded from.
  const weights::Checkpoint& weights() const {
    return quantized ? *quantized : random_weights ? *random_weights : *checkpoint;
  }
  std::optional<engine::DraftModel> draft_model() const {
    return draft ? std::optional(engine::DraftModel{draft->spec, &draft->weights()}) : std::nullopt;
  }
};

// Collective. Opens the model and any draft model, and checks that all ranks have the same ones. Only rank 0
// downloads from the hub.
ModelFiles open_model(Communicator& world, const ModelConfig& config,
                      const std::optional<SpeculativeConfig>& speculation = std::nullopt);

// Throws an InputError, which calls `related` by its `role`, unless both number their tokens alike. Related
// models often differ in special tokens and in vocabulary size, which is allowed.
void require_same_tokens(const ModelFiles& model, const ModelFiles& related, std::string_view role);

}  // namespace infer_dist::runtime
