#pragma once

#include <array>
#include <optional>

#include "kernels/attention/cudnn/library.h"

namespace infer_dist::kernels {

using CudnnAxes = std::array<int64_t, 4>;

struct CudnnTensor {
  CudnnDescriptor descriptor;
  CudnnAxes shape;
};

// A builder for cuDNN's graph API: operations on 4-D tensors, compiled into one execution plan. Intermediate
// results are virtual tensors, which exist only inside the fused kernel.
class CudnnGraph {
 public:
  // `arguments` is the number of addresses that `launch` will be given.
  CudnnGraph(const CudnnLibrary& library, int64_t arguments) : library_(library), next_id_(arguments) {}

  // A tensor on the device, 16-byte aligned unless it is float32. With `starts` it is ragged: entry i of its
  // first axis begins at element starts[i].
  CudnnTensor array(int64_t argument, cudnnDataType_t type, const CudnnAxes& shape, const CudnnAxes& strides,
                    const std::optional<CudnnTensor>& starts = {});
  // A float32 in host memory, which is read at launch.
  CudnnTensor scalar(int64_t argument);
  CudnnTensor constant(float value);
  CudnnTensor constant(int32_t value);
  CudnnTensor temporary(cudnnDataType_t type, const CudnnAxes& shape, bool transposed = false);

  // A pointwise operation. The result has the first input's shape, and the other inputs are broadcast.
  CudnnTensor apply(cudnnPointwiseMode_t mode, cudnnDataType_t type,
                    std::initializer_list<CudnnTensor> inputs);
  void apply(cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic, std::initializer_list<CudnnTensor> inputs,
             const CudnnTensor& result);
  // An int32 tensor that holds each element's index along `axis`.
  CudnnTensor indices(const CudnnTensor& like, int64_t axis, cudnnDataType_t arithmetic);
  CudnnTensor reduce_rows(cudnnReduceTensorOp_t reduction, const CudnnTensor& input);
  // A batched matmul with a size for each entry: `rows` overrides M, and `bound` overrides N or K, as
  // `bounded` selects.
  void multiply(const CudnnTensor& left, const CudnnTensor& right, const CudnnTensor& result,
                const CudnnTensor& rows, CudnnDescriptor::Attribute bounded, const CudnnTensor& bound);
  void load_pages(const CudnnTensor& pages, const CudnnTensor& table, const CudnnTensor& lengths,
                  const CudnnTensor& result);

  // Takes the first of cuDNN's suggested engines that builds and fits the workspace. Returns an empty string,
  // or the reason why none does.
  //
  // Compiling a kernel takes about a second, unless NVRTC has it cached on disk. Do not use cuDNN's kernel
  // cache for dynamic shapes: in 9.19, a kernel that it reuses for another batch size skips entries or
  // faults.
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
  std::vector<int64_t> arguments_;  // the arguments in use; each one's index is also its tensor's id
  std::vector<Constant> constants_;
  std::vector<CudnnDescriptor> operations_;
  std::optional<CudnnDescriptor> plan_;
};

}  // namespace infer_dist::kernels
