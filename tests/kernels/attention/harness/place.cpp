#include "tests/kernels/attention/harness/place.h"

#include "kernels/backends/cpu_backend.h"
#include "kernels/backends/cuda_backend.h"

namespace infer_dist::kernels {

std::vector<Place> gpu_places() {
  return {{"Cuda_native", AttentionDevice::gpu()},
          {"Cuda_mma_sync", AttentionDevice::gpu(), AttentionBackend::mma_sync}};
}

std::vector<Place> all_places() {
  std::vector<Place> places = gpu_places();
  places.insert(places.begin(), {"Cpu", AttentionDevice::cpu(3), AttentionBackend::automatic});
  return places;
}

std::vector<Place> each_device() { return {all_places().front(), gpu_places().front()}; }

Bench::Bench(const Place& place) : place_(place) {
  if (place.device.is_gpu) {
    std::unique_ptr<CudaBackend> gpu = make_cuda_backend(place.device.ordinal);
    stream_ = gpu->stream();
    backend_ = std::move(gpu);
  } else {
    backend_ = make_cpu_backend(1);
  }
}

void Bench::wait() const {
  const std::unique_ptr<Event> event = backend_->make_event();
  event->record();
  event->wait();
}

Attention Bench::attention(const AttentionSpec& spec, AttentionOptions options) const {
  options.backend = place_.backend;
  return {spec, options, place_.device};
}

void PlaceTest::SetUp() {
  if (on_gpu()) {
    static const bool has_gpu = !survey_cuda_devices().devices.empty();
    if (!has_gpu) GTEST_SKIP() << "there is no GPU";
  }
  bench_ = std::make_unique<Bench>(GetParam());
}

}  // namespace infer_dist::kernels
