#pragma once

namespace infer_dist {

// This enum has a header of its own, so that the GEMM epilogues can use it without including op::Activation.
enum class ActivationFunction { silu, gelu, gelu_tanh, relu };

const char* name_of(ActivationFunction function);

}  // namespace infer_dist
