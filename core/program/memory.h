#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace infer_dist {

using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// A device's memory. Every method blocks until it is done, and may be called from several threads at once.
class Memory {
 public:
  static constexpr int64_t alignment = 256;

  virtual ~Memory() = default;

  // Uninitialised memory on the device.
  virtual Buffer allocate(int64_t bytes) = 0;
  // Pinned host memory, which the device can copy from and to asynchronously.
  virtual Buffer allocate_staging(int64_t bytes) = 0;

  virtual void write(void* device, const void* host, int64_t bytes) = 0;
  virtual void read(void* host, const void* device, int64_t bytes) = 0;
};

}  // namespace infer_dist
