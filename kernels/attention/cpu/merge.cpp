#include "kernels/attention/merge.h"
#include "kernels/attention/elements/merge_row.h"

namespace infer_dist::kernels {

void merge_on_cpu(const MergeTensors& tensors) {
  for (int64_t token = 0; token < tensors.parts.shape[1]; ++token) {
    for (int64_t head = 0; head < tensors.parts.shape[2]; ++head) merge_row(tensors, token, head, {});
  }
}

}  // namespace infer_dist::kernels
