#pragma once

#include "kernels/attention/cudnn/graph.h"
#include "kernels/attention/cudnn/shape.h"

namespace infer_dist {

// The places of a launch's addresses. Those that the shape has no use for are not read.
namespace fused {
enum Argument {
  q,
  k,
  v,
  out,
  lse,
  scale,         // float32, on the host
  soft_cap,      // likewise
  query_counts,  // int32 [entries]
  key_counts,    // likewise
  k_pages,       // int32 [entries, keys / page size]
  v_pages,       // likewise
  q_starts,      // int64 [entries + 1], in elements
  k_starts,
  v_starts,
  out_starts,
  lse_starts,
  argument_count
};
}  // namespace fused

// Attention spelled out in cuDNN's operations, in the very form that it recognises and fuses.
CudnnGraph describe_fused_attention(const CudnnLibrary& library, const FusedShape& shape);

}  // namespace infer_dist
