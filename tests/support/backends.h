#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backends/cpu_backend.h"
#include "kernels/backends/cuda_backend.h"
#include "kernels/cpu/instruction_set.h"

namespace infer_dist {

// A backend and the type of its activations. Test names end in `name`, so `*Cpu*` or `*Cuda*` picks them.
struct BackendCase {
  std::string name;
  DType dtype = DType::float32;
  const kernels::InstructionSet* instructions = nullptr;  // of a CPU case
  bool portable_linears = false;
  // Only for attention.
  std::optional<DType> kv_dtype;
  AttentionBackend attention = AttentionBackend::automatic;

  bool is_cpu() const { return instructions != nullptr; }

  std::unique_ptr<Backend> make(KernelOptions options = {}, int cpu_threads = 3) const {
    options.portable_linears = portable_linears;
    if (attention != AttentionBackend::automatic) options.attention_backend = attention;
    if (is_cpu()) return kernels::make_cpu_backend(cpu_threads, options, *instructions);
    return kernels::make_cuda_backend(0, options);
  }

  friend std::ostream& operator<<(std::ostream& out, const BackendCase& backend) {
    return out << backend.name;
  }
};

// One for each instruction set that this machine has.
inline std::vector<BackendCase> cpu_backend_cases() {
  std::vector<BackendCase> cases;
  for (const kernels::InstructionSet* set : kernels::supported_instruction_sets()) {
    cases.push_back({std::string("Cpu_") + set->name, DType::float32, set});
  }
  return cases;
}

inline std::vector<BackendCase> backend_cases(std::initializer_list<DType> cuda_dtypes = {
                                                  DType::bfloat16, DType::float16, DType::float32}) {
  std::vector<BackendCase> cases = cpu_backend_cases();
  for (const DType dtype : cuda_dtypes) cases.push_back({"Cuda_" + std::string(name_of(dtype)), dtype});
  return cases;
}

inline BackendCase portable_case() { return {"Cuda_portable", DType::bfloat16, nullptr, true}; }

inline std::vector<BackendCase> backend_and_portable_cases() {
  std::vector<BackendCase> cases = backend_cases();
  cases.push_back(portable_case());
  return cases;
}

// Those with linear kernels of our own.
inline std::vector<BackendCase> fusing_cases() {
  return {{"Cuda_bfloat16", DType::bfloat16}, {"Cuda_float16", DType::float16}, portable_case()};
}

// Skips the CUDA cases where there is no GPU.
class BackendTest : public testing::TestWithParam<BackendCase> {
 protected:
  void SetUp() override {
    if (GetParam().is_cpu()) return;
    static const bool has_gpu = !kernels::survey_cuda_devices().devices.empty();
    if (!has_gpu) GTEST_SKIP() << "there is no GPU";
  }
};

}  // namespace infer_dist

#define INFER_DIST_TEST_ON(suite, cases) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(cases), testing::PrintToStringParamName())
