#pragma once

#include <array>
#include <optional>

#include "kernels/attention/cudnn/library.h"

namespace infer_dist {

using CudnnAxes = std::array<int64_t, 4>;

struct CudnnTensor {
  CudnnDescriptor descriptor;
  CudnnAxes shape;
};

// Operations on tensors of four axes, which cuDNN compiles into one plan. Results that are given no place
// exist only inside its kernel.
class CudnnGraph {
 public:
  // `arguments` is the number of addresses that a launch is given.
  CudnnGraph(const CudnnLibrary& library, int64_t arguments) : library_(library), next_id_(arguments) {}

  // An array on the device, aligned to 16 bytes unless it is of float32. With `starts`, entry i of its first
  // axis begins at element starts[i].
  CudnnTensor array(int64_t argument, cudnnDataType_t type, const CudnnAxes& shape, const CudnnAxes& strides,
                    const std::optional<CudnnTensor>& starts = {});
  // A float32 on the host, read at the launch.
  CudnnTensor scalar(int64_t argument);
  CudnnTensor constant(float value);
  CudnnTensor constant(int32_t value);
  CudnnTensor temporary(cudnnDataType_t type, const CudnnAxes& shape, bool transposed = false);

  // The result has the shape of the first input, and the others are broadcast.
  CudnnTensor apply(cudnnPointwiseMode_t mode, cudnnDataType_t type,
                    std::initializer_list<CudnnTensor> inputs);
  void apply(cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic, std::initializer_list<CudnnTensor> inputs,
             const CudnnTensor& result);
  // Each element's own index along an axis, as int32.
  CudnnTensor indices(const CudnnTensor& like, int64_t axis, cudnnDataType_t arithmetic);
  CudnnTensor reduce_rows(cudnnReduceTensorOp_t reduction, const CudnnTensor& input);
  // Each entry has `rows` true rows, and `bound` true columns or terms, as `bounded` says.
  void multiply(const CudnnTensor& left, const CudnnTensor& right, const CudnnTensor& result,
                const CudnnTensor& rows, CudnnDescriptor::Attribute bounded, const CudnnTensor& bound);
  void load_pages(const CudnnTensor& pages, const CudnnTensor& table, const CudnnTensor& lengths,
                  const CudnnTensor& result);

  // Takes the first of cuDNN's suggestions that builds and fits the workspace. Returns why, if none does.
  // Compiling a kernel takes about a second, unless NVRTC has it on disk. cuDNN's own cache, for dynamic
  // shapes, is of no use: in 9.19 a kernel that it reuses for another batch size skips entries or faults.
  std::string compile(int64_t workspace_bytes);
  void launch(std::span<void* const> arguments, void* workspace, cudaStream_t stream);

 private:
  CudnnDescriptor describe(int64_t id, cudnnDataType_t type, const CudnnAxes& shape, const CudnnAxes& strides,
                           int64_t alignment = 16);
  CudnnTensor host_value(int64_t id, cudnnDataType_t type);
  CudnnTensor constant(cudnnDataType_t type, uint32_t bits);
  void add_pointwise(CudnnDescriptor& how, cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic,
                     std::initializer_list<CudnnTensor> inputs, const CudnnTensor& result);

  struct Constant {
    int64_t id;
    uint32_t bits;
  };

  const CudnnLibrary& library_;
  int64_t next_id_;
  std::vector<int64_t> arguments_;  // those in use; an argument's number is its tensor's id
  std::vector<Constant> constants_;
  std::vector<CudnnDescriptor> operations_;
  std::optional<CudnnDescriptor> plan_;
};

}  // namespace infer_dist
