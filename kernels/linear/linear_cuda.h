#pragma once

#include <memory>

#include "kernels/cuda/context.h"

namespace infer_dist {

// Linear layers through cuBLASLt, or for a few rows through our streaming kernel. Layers of one shape share
// their layouts and algorithms, which are chosen at binding for every row count of the buckets.
class CudaLinears {
 public:
  static constexpr int64_t workspace_bytes = int64_t{32} << 20;  // what cuBLAS recommends for Hopper

  explicit CudaLinears(const CudaContext& context);
  ~CudaLinears();

  // The kernel must not outlive this object.
  Kernel bind(const Binding& binding);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace infer_dist
