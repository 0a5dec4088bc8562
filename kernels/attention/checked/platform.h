#pragma once

#include <functional>
#include <memory>

#include "core/program/memory.h"
#include "infer_dist/attention.h"
#include "kernels/attention/kernels.h"

namespace infer_dist::kernels {

// The memory, copies and kernels of the CPU or a GPU, as the `Attention` class needs them. A platform must
// outlive the kernels and buffers that it makes.
class AttentionPlatform {
 public:
  virtual ~AttentionPlatform() = default;

  // Calls `work` with this device current. All other methods must be called from inside it.
  virtual void enter(const std::function<void()>& work) const = 0;

  virtual std::unique_ptr<AttentionKernels> make_kernels(const AttentionSpec& spec,
                                                         const AttentionOptions& options) = 0;
  virtual void merge(const MergeTensors& tensors, void* stream) = 0;

  // Each throws an InputError if the address is known to be in the wrong kind of memory.
  virtual void require_on_device(const char* name, const void* address) const = 0;
  virtual void require_on_host(const char* name, const void* address) const = 0;
  virtual bool is_capturing(void* stream) const = 0;

  // The buffer is aligned to Memory::alignment. Freeing it waits for the launches that use it.
  virtual Buffer allocate(int64_t bytes) = 0;
  // Copies in stream order. `host` may be reused as soon as the call returns.
  virtual void upload(void* device, const void* host, int64_t bytes, void* stream) = 0;
  virtual void clear(void* device, int64_t bytes, void* stream) = 0;
  // Waits for all work on the device, and then copies.
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
};

std::unique_ptr<AttentionPlatform> make_cpu_platform(int threads);
std::unique_ptr<AttentionPlatform> make_cuda_platform(int ordinal);

}  // namespace infer_dist::kernels
