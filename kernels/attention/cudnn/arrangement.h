#pragma once

#include <vector>

#include "kernels/attention/cudnn/batch.h"
#include "kernels/attention/cudnn/shape.h"
#include "kernels/attention/tensors.h"

namespace infer_dist {

// The lists take the first part of the workspace, and cuDNN the second. Neither grows with the capacity: a
// step whose lists do not fit takes several launches.
constexpr int64_t cudnn_list_bytes = int64_t{64} << 20;
constexpr int64_t cudnn_scratch_bytes = int64_t{16} << 20;

// Consecutive KV heads that equally many query heads read. A shard that splits groups has up to three runs.
struct HeadRun {
  int32_t first_query_head;
  int32_t first_kv_head;
  FusedShape shape;
};

// The launches for one kind of sequence. Sizes are rounded up, so that many capacities share a plan.
struct CudnnPass {
  CudnnBatch batch;  // of the first launch, without its addresses
  std::vector<HeadRun> runs;
};

// The pass for single queries, and unless the capacity is for decoding only, then that for the others.
std::vector<CudnnPass> arrange_for_cudnn(const AttentionSpec& spec, const AttentionCapacity& capacity,
                                         const AttentionTensors& tensors);

CudnnLists place_cudnn_lists(const CudnnBatch& batch, void* workspace);

}  // namespace infer_dist
