#pragma once

#include "kernels/attention/cpu/simd_block.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/elementwise/elementwise_simd_cpu.h"
#include "kernels/gemm/linear_simd_cpu.h"
#include "kernels/norm/norm_simd_cpu.h"
#include "kernels/sample/sample_simd_cpu.h"

namespace infer_dist::kernels {

template <typename Set>
consteval InstructionSet simd_loops(const char* name) {
  using S = Simd<Set>;
  return {name,
          simd_linear<S>,
          simd_norm<S>,
          simd_activate<S>,
          simd_soft_cap<S>,
          simd_score_keys<S>,
          simd_weigh_scores<S>,
          simd_add_values<S>,
          simd_largest<S>,
          simd_softmax_total<S>};
}

}  // namespace infer_dist::kernels
