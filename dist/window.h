#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/program/communicator.h"
#include "core/program/memory.h"

namespace infer_dist::dist {

// An NCCL window: memory that is registered on all ranks of a group, with the same layout on each. Either
// every rank has `memory`, or every rank has the same `refusal`, which says why not. Freeing the memory
// deregisters it first.
struct Window {
  Buffer memory;
  std::string refusal;
};

// NCCL's two steps in making a window, as functions so that tests can replace them. Each throws if it fails.
struct WindowCalls {
  std::function<Buffer(int64_t bytes)> allocate;
  // A collective. The registration lasts as long as the returned pointer.
  std::function<std::shared_ptr<void>(std::byte* memory, int64_t bytes)> register_memory;
};

// Whether this NCCL (a code from ncclGetVersion) is safe to use with symmetric memory. From 2.28.3 to 2.30.4,
// its symmetric kernels use programmatic dependent launch (PDL) without waiting for the previous kernel. Our
// kernels let their successors start early, so such an all-reduce could read stale inputs.
constexpr bool symmetric_kernels_wait(int nccl_version) {
  return nccl_version < 22803 || nccl_version > 23004;
}

// All ranks of `host_group` must call this, with the same size.
Window make_window(Communicator& host_group, int64_t bytes, const WindowCalls& calls);

}  // namespace infer_dist::dist
