#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/sample/logits_rules.h"

namespace infer_dist {
namespace {

constexpr int process_logits_threads = 256;
constexpr int32_t processed_slice = 8192;

// A grid is rows by slices of the shard. Each block goes through all of its row's edits.
__global__ void process_logits_kernel(StepView step, Rows<float> logits, Rows<float> own_logits,
                                      int32_t first_token, int32_t tokens) {
  pdl_trigger_and_wait();
  if (static_cast<int32_t>(blockIdx.x) >= step.counts->sampled_rows) return;
  const ProcessedRow processed = step.logits_processing->rows()[blockIdx.x];
  const StepRow request = step.rows[blockIdx.x];
  float* row = logits[blockIdx.x];
  const auto thread = static_cast<int32_t>(threadIdx.x);
  const int32_t begin = static_cast<int32_t>(blockIdx.y) * processed_slice;
  const int32_t end = min(begin + processed_slice, tokens);

  if (needs_rescoring(request, processed)) {
    for (int32_t column = begin + thread; column < end; column += process_logits_threads)
      own_logits[blockIdx.x][column] = row[column];
  }
  __syncthreads();
  for (int32_t index = thread; index < processed.edit_count; index += process_logits_threads) {
    const LogitEdit edit = step.logits_processing->edits()[processed.first_edit + index];
    const int32_t column = edit.token - first_token;
    if (column >= begin && column < end) row[column] = edit_logit(row[column], edit, request.sampling);
  }
  if (processed.mask == ProcessedRow::no_mask) return;
  __syncthreads();
  const uint32_t* mask = step.logits_processing->masks() + processed.mask;
  for (int32_t column = begin + thread; column < end; column += process_logits_threads) {
    if (!mask_allows(mask, first_token + column)) row[column] = masked_logit;
  }
}

}  // namespace

Kernel bind_cuda(const op::ProcessLogits& process_logits, const Binding& binding,
                 const CudaContext& context) {
  return [context, held = process_logits.tokens, out = binding.outputs](const Launch& launch) {
    const int64_t slices = std::max<int64_t>(ceil_div(held.size(), processed_slice), 1);
    launch_kernel(context, process_logits_kernel,
                  {dim3(launch.bucket.logit_rows, slices), process_logits_threads}, launch.step,
                  Rows<float>(out[0]), Rows<float>(out[1]), static_cast<int32_t>(held.begin),
                  static_cast<int32_t>(held.size()));
  };
}

}  // namespace infer_dist
