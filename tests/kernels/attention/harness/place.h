#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "core/program/backend.h"
#include "infer_dist/attention.h"

namespace infer_dist::kernels {

// A device and backend to run attention on. Test names end in `name`, so the filters `*Cpu*` and `*Cuda*`
// select them.
struct Place {
  std::string name;
  AttentionDevice device;
  AttentionBackend backend = AttentionBackend::native;

  friend std::ostream& operator<<(std::ostream& out, const Place& place) { return out << place.name; }
};

std::vector<Place> gpu_places();
std::vector<Place> all_places();
// The CPU and one GPU backend, for behaviour that is the same in all GPU backends.
std::vector<Place> each_device();

// The memory and the stream of a Place.
class Bench {
 public:
  explicit Bench(const Place& place);

  const Place& place() const { return place_; }
  Backend& backend() const { return *backend_; }
  void* stream() const { return stream_; }
  void wait() const;

  Attention attention(const AttentionSpec& spec, AttentionOptions options) const;

 private:
  Place place_;
  std::unique_ptr<Backend> backend_;
  void* stream_ = nullptr;
};

// A fixture that is parameterised by Place. It skips the GPU's places on a machine without one.
class PlaceTest : public testing::TestWithParam<Place> {
 protected:
  void SetUp() override;

  const Bench& bench() const { return *bench_; }
  static bool on_gpu() { return GetParam().device.is_gpu; }

 private:
  std::unique_ptr<Bench> bench_;
};

}  // namespace infer_dist::kernels
