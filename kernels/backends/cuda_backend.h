#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/program/backend.h"

namespace infer_dist::kernels {

struct CudaDevice {
  int ordinal = 0;  // in this process; other ranks may number the same GPU otherwise
  std::string name;
  std::string uuid;
  std::string pci_address;  // "0000:3b:00.0"
};

struct DeviceSurvey {
  std::vector<CudaDevice> devices;
  std::string absence;  // why no device was found, if so
  bool broken = false;  // a driver is installed, but it failed
};

// Works without a driver, and in a build without CUDA.
DeviceSurvey survey_cuda_devices();

// Creates the GPU's context, which is slow. Any thread may call this early, so that `make_cuda_backend` need
// not wait.
void start_cuda_device(int ordinal);

class CudaBackend : public Backend {
 public:
  // The cudaStream_t, for NCCL.
  virtual void* stream() const = 0;
  virtual int64_t free_bytes() const = 0;
  virtual int64_t total_bytes() const = 0;
  // Launches a kernel that writes the GPU's clock to device memory once the kernels before it are done.
  // Unlike an event, it does not keep the next kernel from starting early by PDL.
  virtual void stamp(int64_t* nanoseconds) = 0;
};

// Makes the GPU current on the calling thread, which must be the one that drives the backend. With a
// `tuning_folder`, binding times GEMM kernels to choose among them, and caches the outcome there unless the
// path is empty.
std::unique_ptr<CudaBackend> make_cuda_backend(
    int ordinal, const KernelOptions& options = {},
    const std::optional<std::filesystem::path>& tuning_folder = {});

// The versions of the CUDA runtime and of cuBLASLt, or "none". It needs no driver.
std::string cuda_version();

}  // namespace infer_dist::kernels
