#pragma once

#include <functional>
#include <memory>

#include "core/program/memory.h"
#include "infer_dist/attention.h"
#include "kernels/attention/kernels.h"

namespace infer_dist {

// What `Attention` asks of the CPU or a GPU. It must outlive the kernels and the buffers that it makes.
class AttentionPlatform {
 public:
  virtual ~AttentionPlatform() = default;

  // Calls `work` with the device current. Every other method is called from within it.
  virtual void enter(const std::function<void()>& work) const = 0;

  virtual std::unique_ptr<AttentionKernels> make_kernels(const AttentionSpec& spec,
                                                         const AttentionOptions& options) = 0;
  virtual void merge(const MergeTensors& tensors, void* stream) = 0;

  // Throws an InputError if the address is known to lie elsewhere than on the device, or than on the host.
  virtual void require_on_device(const char* name, const void* address) const = 0;
  virtual void require_on_host(const char* name, const void* address) const = 0;
  virtual bool is_capturing(void* stream) const = 0;

  // Aligned to Memory::alignment. Freeing it waits for the launches that use it.
  virtual Buffer allocate(int64_t bytes) = 0;
  // In stream order; `host` is free again on return.
  virtual void upload(void* device, const void* host, int64_t bytes, void* stream) = 0;
  virtual void clear(void* device, int64_t bytes, void* stream) = 0;
  // After all the device's work.
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
};

std::unique_ptr<AttentionPlatform> make_cpu_platform(int threads);
std::unique_ptr<AttentionPlatform> make_cuda_platform(int ordinal);

}  // namespace infer_dist
