#pragma once

#include <memory>

#include "core/program/communicator.h"
#include "engine/plan/draft_plan.h"
#include "launcher/options.h"
#include "models/model_spec.h"
#include "weights/formats/checkpoint.h"

namespace infer_dist {

// A model whose config is supported and whose tensors have the right names and shapes. No weights are read.
struct ModelFiles {
  std::string name;  // for results: a hub name, or the last part of a path
  std::unique_ptr<Checkpoint> checkpoint;
  ModelSpec spec;
  std::unique_ptr<Checkpoint> random_weights;  // for --load-format dummy
  std::unique_ptr<Checkpoint> quantized;       // one of those two, for --quantization
  std::unique_ptr<ModelFiles> draft;           // the model of --speculative-config

  const Checkpoint& weights() const {
    return quantized ? *quantized : random_weights ? *random_weights : *checkpoint;
  }
  std::optional<DraftModel> draft_model() const {
    return draft ? std::optional(DraftModel{draft->spec, &draft->weights()}) : std::nullopt;
  }
};

// On all ranks together. Only the first downloads.
ModelFiles open_model(Communicator& world, const Options& options);

}  // namespace infer_dist
