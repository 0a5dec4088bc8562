#pragma once

namespace infer_dist {

// Apart from op::Activation, so that the GEMMs' epilogues do not depend on any op's header.
enum class ActivationFunction { silu, gelu, gelu_tanh, relu };

const char* name_of(ActivationFunction function);

}  // namespace infer_dist
