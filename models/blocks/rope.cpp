#include "models/blocks/rope.h"

#include "models/blocks/builder.h"

namespace infer_dist::models {

ValueId Rope::apply(DecoderBuilder& builder, const std::string& name, ValueId x) const {
  op::Rope::Inputs<ValueId>& in = builder.operands_of(*this);
  if (in.frequencies == no_value) {
    in.positions = builder.positions();
    in.frequencies = builder.graph().add_constant_row(builder.scoped("frequencies"), frequencies);
    if (!long_frequencies.empty()) {
      in.long_frequencies =
          builder.graph().add_constant_row(builder.scoped("long_frequencies"), long_frequencies);
      in.long_context = builder.long_context();
    }
  }
  in.x = x;
  return builder.apply(name, op::Rope{head_size, deferred_magnitude() == magnitude ? 1 : magnitude}, in);
}

// Where whole heads are rotated by one set of frequencies, the magnitude is just a factor on the scores.
// Folding it into attention's softmax scale lets RoPE run in a GEMM's epilogue.
float Rope::deferred_magnitude() const {
  return long_frequencies.empty() && 2 * std::ssize(frequencies) == head_size ? magnitude : 1;
}

}  // namespace infer_dist::models
