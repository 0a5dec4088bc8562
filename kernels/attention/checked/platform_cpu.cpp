#include <sched.h>

#include <cstring>
#include <new>

#include "core/base/error.h"
#include "kernels/attention/backend_names.h"
#include "kernels/attention/checked/platform.h"
#include "kernels/attention/checked/settings.h"
#include "kernels/attention/cpu/backend.h"
#include "kernels/attention/merge.h"

namespace infer_dist::kernels {
namespace {

int cores_of_this_thread() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

class CpuPlatform final : public AttentionPlatform {
 public:
  explicit CpuPlatform(int threads) : threads_(threads) {
    require_between("threads", threads, 0, CPU_SETSIZE);
  }

  void enter(const std::function<void()>& work) const override { work(); }

  std::unique_ptr<AttentionKernels> make_kernels(const AttentionSpec& spec,
                                                 const AttentionOptions& options) override {
    if (needs_gpu(options.backend)) {
      throw InputError("the {} backend needs a GPU, but device is the CPU",
                       attention_backend_name(options.backend));
    }
    pool_ = std::make_unique<ThreadPool>(threads_ > 0 ? threads_ : cores_of_this_thread());
    return make_cpu_attention(spec, options,
                              {pool_.get(), supported_instruction_sets().front(), {options.fixed_order}});
  }

  void merge(const MergeTensors& tensors, void*) override { merge_on_cpu(tensors); }

  // No check: only CUDA can tell where a pointer is, and starting it is too costly for a process that uses no
  // GPU.
  void require_on_device(const char*, const void*) const override {}
  void require_on_host(const char*, const void*) const override {}
  bool is_capturing(void*) const override { return false; }

  Buffer allocate(int64_t bytes) override {
    static constexpr std::align_val_t aligned{Memory::alignment};
    return {static_cast<std::byte*>(operator new(bytes, aligned)),
            [](std::byte* data) { operator delete(data, aligned); }};
  }

  void upload(void* device, const void* host, int64_t bytes, void*) override {
    std::memcpy(device, host, bytes);
  }
  void clear(void* device, int64_t bytes, void*) override { std::memset(device, 0, bytes); }
  void download(void* host, const void* device, int64_t bytes) override { std::memcpy(host, device, bytes); }

 private:
  int threads_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace

std::unique_ptr<AttentionPlatform> make_cpu_platform(int threads) {
  return std::make_unique<CpuPlatform>(threads);
}

}  // namespace infer_dist::kernels
