#pragma once

#include <memory>
#include <span>

#include "kernels/attention/layout.h"
#include "kernels/attention/tensors.h"

namespace infer_dist {

// The memory and the stream of one launch.
struct AttentionLaunch {
  AttentionLayout layout;
  std::byte* plan = nullptr;   // on the device; launches that share it must not overlap
  void* workspace = nullptr;   // of `workspace_bytes`, aligned to 256; its contents do not matter
  void* stream = nullptr;      // the cudaStream_t
  ItemTimes* times = nullptr;  // optional, for each item; written by a build that traces
};

// One device's kernels for one spec. They own no memory that a launch uses, and trust their arguments:
// `Attention` is the checked way in. On a GPU no method waits, so all can be captured.
class AttentionKernels {
 public:
  virtual ~AttentionKernels() = default;

  // What plans for these kernels have to be made with.
  virtual AttentionTiling tiling() const = 0;
  virtual int64_t workspace_bytes(const AttentionLayout& layout) const = 0;

  // Throws an InputError if the sequences need what these kernels lack. `run` never sees them.
  virtual void refuse_unsupported(std::span<const AttentionSequence> /*sequences*/) const {}
  // Does now what would hold up the first run with such tensors and this capacity. It is never required.
  virtual void prepare(const AttentionTensors& /*tensors*/, const AttentionCapacity& /*capacity*/) {}

  virtual void run(const AttentionTensors& tensors, const AttentionLaunch& launch) = 0;
  virtual void append(const AppendTensors& tensors, const AttentionLaunch& launch) = 0;
  // Which kernel `run` would take: "cpu", "hopper", "mma_sync", "general" or "cudnn".
  virtual const char* kernel_name(const AttentionTensors& tensors) const = 0;
};

}  // namespace infer_dist
