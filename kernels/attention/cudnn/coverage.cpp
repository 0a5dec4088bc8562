#include "kernels/attention/cudnn/coverage.h"

#include "core/base/error.h"

namespace infer_dist::kernels {
namespace {

void cudnn_lacks(bool asked, std::string_view what) {
  if (asked) throw InputError("the cudnn attention backend has no {}; the native one does", what);
}

// cuDNN loads 16 bytes at a time. For a `listed` (ragged) tensor the batch stride may be 0, since lists give
// the entries' offsets.
void require_cudnn_strides(const char* name, const TensorView& tensor, bool listed) {
  bool fits = has_aligned_heads(tensor);
  for (int axis = 0; axis < 3; ++axis)
    fits &= tensor.shape[axis] == 1 || tensor.strides[axis] >= (axis == 0 && listed ? 0 : 1);
  if (fits) return;
  throw InputError(
      "the cudnn attention backend needs {} aligned to 16 bytes, with a last stride of 1 and others that are "
      "positive multiples of 8, not {}, {}, {} and {}",
      name, tensor.strides[0], tensor.strides[1], tensor.strides[2], tensor.strides[3]);
}

}  // namespace

void require_cudnn_covers(const AttentionSpec& spec, const AttentionOptions& options) {
  cudnn_lacks(options.fixed_order, "fixed_order setting");
  cudnn_lacks(options.splits != 0, "splits setting");
  for (const DType dtype : {spec.query_dtype, spec.kv_dtype})
    cudnn_lacks(dtype != DType::bfloat16 && dtype != DType::float16,
                fmt::format("{} kernel", name_of(dtype)));
  cudnn_lacks(spec.query_dtype != spec.kv_dtype, "kernel for a kv_dtype other than the queries'");
}

void require_cudnn_covers(const AttentionSpec& spec, std::span<const AttentionSequence> sequences) {
  if (spec.page_size == 0) return;
  for (const AttentionSequence& sequence : sequences)
    cudnn_lacks(sequence.first_key % spec.page_size != 0, "kernel for a first_key in the middle of a page");
}

void require_cudnn_covers(const AttentionSpec& spec, const AttentionTensors& tensors) {
  const KvCache& cache = tensors.cache;
  cudnn_lacks(tensors.out.dtype != spec.query_dtype, "kernel for an out of another type than q's");
  cudnn_lacks(tensors.alibi_slopes.present(), "alibi_slopes");
  cudnn_lacks(tensors.bias.present(), "bias");
  cudnn_lacks(tensors.custom_mask.present(), "custom_mask");
  cudnn_lacks(tensors.dropout.probability != 0, "dropout");
  cudnn_lacks(tensors.scores.present(), "scores result");
  cudnn_lacks(tensors.probabilities.present(), "probabilities result");
  cudnn_lacks(tensors.random_values.present(), "random_values result");
  cudnn_lacks(tensors.q_scale.tensor.present(), "q_scale on the device");
  cudnn_lacks(cache.k_scale.tensor.present(), "k_scale on the device");
  cudnn_lacks(cache.v_scale.tensor.present() || cache.v_scale.value != 1, "v_scale");
  cudnn_lacks(tensors.out_scale.tensor.present() || tensors.out_scale.value != 1, "out_scale");
  // cuDNN's kernels may take a row's maximum before they scale the scores, which is valid only for a positive
  // scale.
  cudnn_lacks(score_scale(tensors) <= 0, "kernel for a scale of 0 or less");
  require_cudnn_strides("q", tensors.q, true);
  require_cudnn_strides("out", tensors.out, true);
  require_cudnn_strides("k", cache.k, spec.page_size == 0);
  require_cudnn_strides("v", cache.v, spec.page_size == 0);
}

}  // namespace infer_dist::kernels
