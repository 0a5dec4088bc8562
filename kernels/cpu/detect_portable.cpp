#include <array>

#include "kernels/cpu/instruction_set.h"

namespace infer_dist::kernels {

std::span<const InstructionSet* const> supported_instruction_sets() {
  static constexpr std::array sets = {&baseline_instructions};
  return sets;
}

}  // namespace infer_dist::kernels
