#pragma once

#include <vector>

#include "kernels/attention/cudnn/batch.h"
#include "kernels/attention/cudnn/shape.h"
#include "kernels/attention/tensors.h"

// Works out, on the host, which cuDNN launches a step needs and their shapes.

namespace infer_dist::kernels {

// The workspace holds the lists (CudnnLists), followed by cuDNN's own scratch. Neither grows with the
// capacity: a step whose lists do not fit takes several launches.
constexpr int64_t cudnn_list_bytes = int64_t{64} << 20;
constexpr int64_t cudnn_scratch_bytes = int64_t{16} << 20;

// Consecutive KV heads with the same GQA group size, which cuDNN requires within a launch. A shard that cuts
// through groups has up to three runs.
struct HeadRun {
  int32_t first_query_head;
  int32_t first_kv_head;
  FusedShape shape;
};

// The launches for either the decode or the prefill sequences. Sizes are rounded up, so that many capacities
// share one compiled cuDNN plan.
struct CudnnPass {
  CudnnBatch batch;  // for the first launch; its pointers are not yet set
  std::vector<HeadRun> runs;
};

// Returns the decode pass, followed by the prefill pass unless the capacity is for decoding only.
std::vector<CudnnPass> arrange_for_cudnn(const AttentionSpec& spec, const AttentionCapacity& capacity,
                                         const AttentionTensors& tensors);

CudnnLists place_cudnn_lists(const CudnnBatch& batch, void* workspace);

}  // namespace infer_dist::kernels
