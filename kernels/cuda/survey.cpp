#include "core/base/error.h"
#include "kernels/backends/cuda_backend.h"
#include "kernels/cuda/context.h"

namespace infer_dist::kernels {
namespace {

CudaDevice describe_device(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "reading a GPU's properties");
  CudaDevice device{.ordinal = ordinal, .name = properties.name, .uuid = "GPU"};
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) device.uuid += '-';
    device.uuid += fmt::format("{:02x}", static_cast<unsigned char>(properties.uuid.bytes[i]));
  }
  device.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID, properties.pciBusID,
                                   properties.pciDeviceID);
  return device;
}

}  // namespace

DeviceSurvey survey_cuda_devices() {
  int driver = 0;
  int count = 0;
  check_cuda(cudaDriverGetVersion(&driver), "reading the driver's version");
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) return {.absence = "no GPU is visible"};
  if (status == cudaErrorStubLibrary || (status == cudaErrorInsufficientDriver && driver == 0)) {
    return {.absence = "there is no NVIDIA driver"};
  }
  if (status == cudaErrorInsufficientDriver) {
    return {.absence = fmt::format("the NVIDIA driver supports CUDA {}.{}, and this build needs {}",
                                   driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000),
            .broken = true};
  }
  if (status != cudaSuccess) {
    return {.absence = fmt::format("CUDA failed to start: {}", cudaGetErrorString(status)), .broken = true};
  }
  DeviceSurvey survey;
  for (int ordinal = 0; ordinal < count; ++ordinal) survey.devices.push_back(describe_device(ordinal));
  return survey;
}

void start_cuda_device(int ordinal) { check_cuda(cudaSetDevice(ordinal), "opening the GPU"); }

}  // namespace infer_dist::kernels
