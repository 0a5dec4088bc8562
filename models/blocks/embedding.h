#pragma once

#include <string>

#include "models/blocks/block.h"

// The two ends of a model. The token embedding and the LM head are sharded by vocabulary, and take their
// tensors' names from the model's Naming.

namespace infer_dist::models {

// token ids -> hidden states
ModelBlock token_embedding(int32_t hidden_size);

// Adds a learned vector for each position, as in GPT-2.
ModelBlock position_embedding(std::string module);

// hidden states -> float32 logits. A `tied` head uses the embedding's table, unless the checkpoint stores a
// separate head.
ModelBlock lm_head(bool tied);

}  // namespace infer_dist::models
