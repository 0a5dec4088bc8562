#include <algorithm>
#include <cstring>
#include <vector>

#include "core/base/error.h"
#include "core/base/format.h"
#include "kernels/attention/attention_cuda.h"
#include "kernels/attention/checked/platform.h"
#include "kernels/attention/merge.h"
#include "kernels/backends/cuda_backend.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/release.h"

namespace infer_dist::kernels {
namespace {

cudaStream_t as_stream(void* stream) { return static_cast<cudaStream_t>(stream); }

// Python's garbage collector may destroy an object while this thread captures a graph. A plain free would
// invalidate the capture.
template <typename Resource>
void release_despite_capture(cudaError_t (*destroy)(Resource), Resource resource) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  release_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
  release_cuda(destroy(resource));
  release_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
}

// A pinned host buffer, and the event that marks the end of its last upload.
struct Staging {
  Buffer bytes;
  int64_t size = 0;
  std::shared_ptr<CUevent_st> uploaded;
};

class CudaPlatform final : public AttentionPlatform {
 public:
  explicit CudaPlatform(int ordinal) : ordinal_(ordinal) {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess) {
      throw InputError("device is a GPU, but {}", survey_cuda_devices().absence);
    }
    if (ordinal < 0 || ordinal >= count)
      throw InputError("device is GPU {}, but there are {}", ordinal, count);
  }

  void enter(const std::function<void()>& work) const override {
    int previous = 0;
    check_cuda(cudaGetDevice(&previous), "reading the current GPU");
    if (previous == ordinal_) return work();
    check_cuda(cudaSetDevice(ordinal_), "selecting the GPU");
    const auto restore = [](const int* ordinal) { release_cuda(cudaSetDevice(*ordinal)); };
    const std::unique_ptr<const int, decltype(restore)> restorer(&previous, restore);
    work();
  }

  std::unique_ptr<AttentionKernels> make_kernels(const AttentionSpec& spec,
                                                 const AttentionOptions& options) override {
    return make_cuda_attention(spec, options);
  }

  void merge(const MergeTensors& tensors, void* stream) override { merge_on_gpu(tensors, stream); }

  void require_on_device(const char* name, const void* address) const override {
    const cudaPointerAttributes place = place_of(address);
    if (place.type == cudaMemoryTypeUnregistered) {
      throw InputError("{} lies on the host, not on GPU {}", name, ordinal_);
    }
    if (place.type == cudaMemoryTypeDevice && place.device != ordinal_) {
      throw InputError("{} lies on GPU {}, not on GPU {}", name, place.device, ordinal_);
    }
  }

  void require_on_host(const char* name, const void* address) const override {
    if (address != nullptr && place_of(address).type == cudaMemoryTypeDevice) {
      throw InputError("{} lies on a GPU, but a plan is made from the host's memory", name);
    }
  }

  bool is_capturing(void* stream) const override {
    cudaStreamCaptureStatus status{};
    check_cuda(cudaStreamIsCapturing(as_stream(stream), &status), "asking whether the stream is captured");
    return status != cudaStreamCaptureStatusNone;
  }

  Buffer allocate(int64_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());  // clear the error, or the next launch would report it again
      throw Error("the GPU is out of memory: the plan needs {}", format_bytes(bytes));
    }
    check_cuda(status, "allocating memory");
    return {static_cast<std::byte*>(memory),
            [](std::byte* data) { release_despite_capture<void*>(cudaFree, data); }};
  }

  void upload(void* device, const void* host, int64_t bytes, void* stream) override {
    Staging& staging = idle_staging();
    if (staging.size < bytes) {
      void* memory = nullptr;
      const int64_t size = std::max(2 * bytes, least_staging_bytes);
      check_cuda(cudaMallocHost(&memory, size), "allocating pinned host memory");
      staging.bytes = {static_cast<std::byte*>(memory),
                       [](std::byte* data) { release_despite_capture<void*>(cudaFreeHost, data); }};
      staging.size = size;
    }
    std::memcpy(staging.bytes.get(), host, bytes);
    check_cuda(cudaMemcpyAsync(device, staging.bytes.get(), bytes, cudaMemcpyHostToDevice, as_stream(stream)),
               "uploading a plan");
    check_cuda(cudaEventRecord(staging.uploaded.get(), as_stream(stream)), "recording an event");
  }

  void clear(void* device, int64_t bytes, void* stream) override {
    check_cuda(cudaMemsetAsync(device, 0, bytes, as_stream(stream)), "clearing memory");
  }

  void download(void* host, const void* device, int64_t bytes) override {
    check_cuda(cudaDeviceSynchronize(), "running attention");
    check_cuda(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost), "downloading");
  }

 private:
  static constexpr size_t most_uploads_in_flight = 16;
  static constexpr int64_t least_staging_bytes = 64 << 10;

  static cudaPointerAttributes place_of(const void* address) {
    cudaPointerAttributes place{};
    check_cuda(cudaPointerGetAttributes(&place, address), "finding where a tensor lies");
    return place;
  }

  // Reuses the oldest buffer if its upload is done, and otherwise adds one. At the limit, it waits for the
  // oldest.
  Staging& idle_staging() {
    if (!staging_.empty()) {
      cudaEvent_t oldest = staging_.front().uploaded.get();
      const cudaError_t status =
          staging_.size() < most_uploads_in_flight ? cudaEventQuery(oldest) : cudaEventSynchronize(oldest);
      if (status != cudaErrorNotReady) {
        check_cuda(status, "uploading a plan");
        std::ranges::rotate(staging_, staging_.begin() + 1);
        return staging_.back();
      }
    }
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
    const auto destroy = [](cudaEvent_t owned) { release_despite_capture(cudaEventDestroy, owned); };
    return staging_.emplace_back(Staging{.uploaded = {event, destroy}});
  }

  int ordinal_;
  std::vector<Staging> staging_;  // oldest first
};

}  // namespace

std::unique_ptr<AttentionPlatform> make_cuda_platform(int ordinal) {
  return std::make_unique<CudaPlatform>(ordinal);
}

}  // namespace infer_dist::kernels
