#include <cpuid.h>

#include <array>

#include "kernels/cpu/instruction_set.h"

namespace infer_dist::kernels {
namespace {

// Asks CPUID directly, since not every compiler's __builtin_cpu_supports knows F16C.
bool has_f16c() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

}  // namespace

std::span<const InstructionSet* const> supported_instruction_sets() {
  static constexpr std::array sets = {&avx512_instructions, &avx2_instructions, &baseline_instructions};
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f");
  return std::span(sets).subspan(avx512 ? 0 : avx2 ? 1 : 2);
}

}  // namespace infer_dist::kernels
