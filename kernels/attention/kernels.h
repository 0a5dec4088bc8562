#pragma once

#include <memory>
#include <span>

#include "kernels/attention/layout.h"
#include "kernels/attention/tensors.h"

namespace infer_dist::kernels {

// The plan, workspace and stream for one launch.
struct AttentionLaunch {
  AttentionLayout layout;
  // On the device. Kernels update its counters, so launches that share it must not overlap.
  std::byte* plan = nullptr;
  void* workspace = nullptr;   // `workspace_bytes` long and 256-byte aligned; need not be initialised
  void* stream = nullptr;      // the cudaStream_t
  ItemTimes* times = nullptr;  // optional, one per item; written only in a build with tracing
};

// The attention kernels of one device for one spec. They own none of the memory that a launch uses, and do
// not check their arguments; the public `Attention` class does both. On a GPU no method synchronises, so all
// can be captured.
class AttentionKernels {
 public:
  virtual ~AttentionKernels() = default;

  // The tiling that the planner must use for these kernels.
  virtual AttentionTiling tiling() const = 0;
  virtual int64_t workspace_bytes(const AttentionLayout& layout) const = 0;

  // Throws an InputError if the kernels cannot handle these sequences. `run` cannot make this check, since it
  // sees the sequences only in device memory.
  virtual void refuse_unsupported(std::span<const AttentionSequence> /*sequences*/) const {}
  // Optional warm-up: does now any slow work, such as compiling, that the first run with these tensors would
  // do.
  virtual void prepare(const AttentionTensors& /*tensors*/, const AttentionCapacity& /*capacity*/) {}

  virtual void run(const AttentionTensors& tensors, const AttentionLaunch& launch) = 0;
  virtual void append(const AppendTensors& tensors, const AttentionLaunch& launch) = 0;
  // Which kernel `run` would take: "cpu", "hopper", "mma_sync", "general" or "cudnn".
  virtual const char* kernel_name(const AttentionTensors& tensors) const = 0;
};

}  // namespace infer_dist::kernels
