#pragma once

#include "kernels/attention/cudnn/graph.h"
#include "kernels/attention/cudnn/shape.h"

namespace infer_dist::kernels {

// Indices into the array of addresses that a launch takes. Those that the shape does not use are not read.
namespace fused {
enum Argument {
  q,
  k,
  v,
  out,
  lse,
  scale,         // float32, on the host
  soft_cap,      // float32, on the host
  query_counts,  // int32 [entries]
  key_counts,    // int32 [entries]
  k_pages,       // int32 [entries, keys / page size]
  v_pages,       // like k_pages
  q_starts,      // int64 [entries + 1], like the four below: ragged offsets, in elements
  k_starts,
  v_starts,
  out_starts,
  lse_starts,
  argument_count
};
}  // namespace fused

// Describes attention in cuDNN's graph operations, in the exact form that cuDNN recognises and fuses.
CudnnGraph describe_fused_attention(const CudnnLibrary& library, const FusedShape& shape);

}  // namespace infer_dist::kernels
