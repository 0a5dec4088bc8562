#pragma once

#include <string>
#include <vector>

#include "models/blocks/block.h"

namespace infer_dist::models {

// Rotary position embedding in the NeoX style: element i of a head is paired with element i + pairs.
struct Rope {
  int32_t head_size = 0;
  // One for each pair. With fewer than head_size / 2, the rest of each head is not rotated.
  std::vector<float> frequencies;
  std::vector<float> long_frequencies;  // LongRoPE's, for sequences past ModelInfo::short_context
  float magnitude = 1;                  // YaRN's and LongRoPE's factor on the cosines and sines

  // Rotates the heads of Q or K.
  ValueId apply(DecoderBuilder& builder, const std::string& name, ValueId x) const;
  // `magnitude` if `apply` leaves that factor to attention, and 1 if `apply` multiplies by it itself.
  // Attention multiplies its softmax scale by the square of the result, since the factor applies to both Q
  // and K.
  float deferred_magnitude() const;

  auto operator<=>(const Rope&) const = default;
};

}  // namespace infer_dist::models
