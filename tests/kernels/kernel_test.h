#pragma once

#include <fmt/core.h>

#include <optional>

#include "core/ops/elementwise.h"
#include "core/ops/gather.h"
#include "core/ops/linear.h"
#include "core/ops/moe.h"
#include "core/ops/quantize.h"
#include "core/ops/rope.h"
#include "core/ops/sample.h"
#include "core/ops/step.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/rig.h"
#include "tests/support/backends.h"

namespace infer_dist::kernels {

class KernelTest : public BackendTest {
 protected:
  // The first call in a test makes the backend.
  Rig& rig(const KernelOptions& options = {}) {
    if (!rig_) rig_.emplace(GetParam().make(options), dtype());
    return *rig_;
  }

  static DType dtype() { return GetParam().dtype; }
  // CUDA needs multiples of 8. The CPU takes any width, so it gets the ragged one.
  static int32_t width(int32_t ragged) { return GetParam().is_cpu() ? ragged : round_up(ragged, 8); }

  Random& random() { return random_; }
  Matrix noise(int64_t rows, int64_t columns, float deviation = 1, float mean = 0) {
    return random_.matrix(rows, columns, dtype(), deviation, mean);
  }

  std::string errors(const Operand& output, const Estimates& expected) {
    return differences(rig().read(output, std::ssize(expected.entries) / expected.columns), expected,
                       output.dtype);
  }
  std::string errors(const Operand& output, const Matrix& expected) {
    return differences(rig().read(output, expected.rows), expected);
  }

 private:
  std::optional<Rig> rig_;
  Random random_{1};
};

}  // namespace infer_dist::kernels
