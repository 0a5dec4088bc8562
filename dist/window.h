#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/program/communicator.h"
#include "core/program/memory.h"

namespace infer_dist {

// Memory that a library knows to be laid out alike on all ranks of a group. Either every rank has it, or
// every rank has the same reason why not. Freeing it withdraws the registration first.
struct Window {
  Buffer memory;
  std::string refusal;
};

// The library's two steps. Each refuses by throwing.
struct WindowCalls {
  std::function<Buffer(int64_t bytes)> allocate;
  // On all ranks together. The registration lasts as long as what it returns.
  std::function<std::shared_ptr<void>(std::byte* memory, int64_t bytes)> register_memory;
};

// False for the versions of NCCL, as ncclGetVersion gives them, whose symmetric kernels are dependent
// launches that do not wait for the kernel before them. Ours let the next kernel start early, so such a sum
// could read stale inputs.
constexpr bool symmetric_kernels_wait(int nccl_version) {
  return nccl_version < 22803 || nccl_version > 23004;
}

// All ranks of `host_group` call this together, with the same size.
Window make_window(Communicator& host_group, int64_t bytes, const WindowCalls& calls);

}  // namespace infer_dist
