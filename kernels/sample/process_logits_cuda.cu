#include <algorithm>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/sample/logits_rules.h"
#include "kernels/sample/sample.h"

namespace infer_dist::kernels {
namespace {

constexpr int process_logits_threads = 256;
constexpr int32_t processed_slice = 8192;

// The grid is [rows, slices of the vocabulary shard]. Each block scans all of its row's edits for those in
// its slice.
__global__ void process_logits_kernel(const StepCounts* counts, const StepRow* requests,
                                      const LogitsProcessingHeader* processing, Rows<float> logits,
                                      Rows<float> raw_logits, int32_t first_token, int32_t tokens) {
  pdl_trigger_and_wait();
  if (static_cast<int32_t>(blockIdx.x) >= counts->sampled_rows) return;
  const ProcessedRow processed = processing->rows()[blockIdx.x];
  const StepRow request = requests[blockIdx.x];
  float* row = logits[blockIdx.x];
  const auto thread = static_cast<int32_t>(threadIdx.x);
  const int32_t begin = static_cast<int32_t>(blockIdx.y) * processed_slice;
  const int32_t end = min(begin + processed_slice, tokens);

  if (needs_rescoring(request, processed)) {
    for (int32_t column = begin + thread; column < end; column += process_logits_threads)
      raw_logits[blockIdx.x][column] = row[column];
  }
  __syncthreads();
  for (int32_t index = thread; index < processed.edit_count; index += process_logits_threads) {
    const LogitEdit edit = processing->edits()[processed.first_edit + index];
    const int32_t column = edit.token - first_token;
    if (column >= begin && column < end) row[column] = edit_logit(row[column], edit, request.sampling);
  }
  if (processed.mask == ProcessedRow::no_mask) return;
  __syncthreads();
  const uint32_t* mask = processing->masks() + processed.mask;
  for (int32_t column = begin + thread; column < end; column += process_logits_threads) {
    if (!mask_allows(mask, first_token + column)) row[column] = masked_logit;
  }
}

}  // namespace

void process_logits_cuda(const CudaContext& context, const Args<op::ProcessLogits>& args) {
  const auto& in = args.in;
  const Range held = args.op.tokens;
  const int64_t slices = std::max<int64_t>(ceil_div(held.size(), processed_slice), 1);
  launch_kernel(context, process_logits_kernel, {dim3(in.logits.rows, slices), process_logits_threads},
                in.counts.as<StepCounts>(), in.rows.as<StepRow>(),
                in.logits_processing.as<LogitsProcessingHeader>(), Rows<float>(in.logits),
                Rows<float>(args.out.raw_logits), static_cast<int32_t>(held.begin),
                static_cast<int32_t>(held.size()));
}

}  // namespace infer_dist::kernels
