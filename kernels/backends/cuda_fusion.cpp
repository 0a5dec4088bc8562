#include "kernels/backends/cuda_fusion.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>

#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/norm.h"
#include "core/ops/quantize.h"
#include "core/ops/rope.h"
#include "kernels/gemm/fused/operands.h"
#include "kernels/gemm/hopper/tiling.h"
#include "kernels/moe/moe.h"

namespace infer_dist::kernels {
namespace {

// Whether a Quantize takes one scale for each row and adds no padding, as the kernels that fuse it do.
bool quantizes_whole_rows(const Binding& node) {
  const auto& quantize = node.op.as<op::Quantize>();
  return quantize.groups() == 1 && quantize.width == node.in<op::Quantize>().x.columns();
}

bool is_plain_rms_norm(const Binding& node) {
  const auto& norm = node.op.as<op::Norm>();
  return norm.is_plain() && !norm.centred && !node.in<op::Norm>().bias;
}

bool rotates_whole_heads(const Binding& append) {
  return 2 * append.in<op::AppendKv>().frequencies.columns() == append.op.as<op::AppendKv>().head_size;
}

// Whether `parts` are all the columns of `whole`, in order.
bool are_side_by_side(const Operand& whole, std::initializer_list<Operand> parts) {
  int64_t column = 0;
  for (const Operand& part : parts) {
    if (!part) continue;
    if (part.data != static_cast<std::byte*>(whole.data) + column * size_of(whole.dtype)) return false;
    column += part.columns();
  }
  return column == whole.columns();
}

// Whether our GEMM's epilogue can do the work of `reader` on the GEMM's output y.
bool fits_epilogue(const Operand& y, const Binding& reader, bool has_hopper_gemm) {
  if (y.dtype == DType::float32) return false;
  // The Hopper GEMM computes output columns in pairs, `span` apart (see Epilogue), which not every N allows.
  const auto can_pair = [&](int64_t span) { return !has_hopper_gemm || can_pair_outputs(y.columns(), span); };
  if (reader.op.is<op::Activation>()) {
    const auto in = reader.in<op::Activation>();
    return are_side_by_side(y, {in.x, in.up}) && (!in.up || can_pair(in.x.columns()));
  }
  const auto& append = reader.op.as<op::AppendKv>();
  const auto in = reader.in<op::AppendKv>();
  return rotates_whole_heads(reader) && append.magnitude == 1 && !in.long_frequencies &&
         are_side_by_side(y, {in.q, in.k, in.v}) && can_pair(append.head_size / 2);
}

// Estimates the microseconds saved by fusing the reader of y into the GEMM's epilogue. A separate kernel
// costs a launch, one pass to read y, and half a pass to write its output. But a separate kernel can also
// absorb the Quantize after it (`own_kernel_quantizes`), and an epilogue cannot. The epilogue then saves no
// launch, and only half a pass.
float microseconds_saved_by_epilogue(const Operand& y, int64_t rows, bool own_kernel_quantizes) {
  constexpr float launch = 1.5F;
  constexpr float bytes_a_microsecond = 3e6F;
  const float pass = static_cast<float>(rows * y.columns() * size_of(y.dtype)) / bytes_a_microsecond;
  return own_kernel_quantizes ? 0.5F * pass : launch + 1.5F * pass;
}

// Walks a group from its first node to its last, and assigns each node to a kernel.
class KernelChooser {
 public:
  KernelChooser(std::span<const Binding> group, int64_t rows, const CudaFusionSettings& settings)
      : group_(group), rows_(rows), settings_(settings) {}

  std::vector<KernelChoice> choose() && {
    // The first two nodes tell which of the patterns of find_cuda_fusion_groups this group is.
    if (is<op::Route>(0)) {
      fuse_moe();
    } else if (is<op::Norm>(1)) {
      fuse_qk_norms();
    } else if (gemms_fuse()) {
      for (int64_t index = 0; index < std::ssize(group_); ++index) {
        if (is<op::Linear>(index)) fuse_around_linear(index);
      }
    }
    leave_unfused_until(std::ssize(group_));
    return std::move(chosen_);
  }

 private:
  using Kind = KernelChoice::Kind;

  // Whether the GEMM kernels for this group support a prologue and an epilogue. Those for float32 do not, nor
  // do those for --reproducible on GPUs before Hopper.
  bool gemms_fuse() const {
    return group_.front().inputs[0].dtype != DType::float32 &&
           (!settings_.fixed_order || settings_.has_hopper_gemm);
  }

  void fuse_around_linear(int64_t linear) {
    const Operand y = group_[linear].out<op::Linear>().y;
    const int64_t reader = linear + 1;
    const bool has_own_gemm = has_gemm_plan(group_[linear], settings_.has_hopper_gemm);
    const bool has_epilogue = has_own_gemm && is<op::Activation, op::AppendKv>(reader) &&
                              fits_epilogue(y, group_[reader], settings_.has_hopper_gemm);
    const bool reader_can_quantize = is<op::Quantize>(reader + 1) && quantizes_whole_rows(group_[reader + 1]);
    const float saved = has_epilogue ? microseconds_saved_by_epilogue(y, rows_, reader_can_quantize) : 0;
    const bool is_ours = has_own_gemm && settings_.prefers_own_gemm(group_[linear], rows_, saved);

    const Range gemm{is_ours && rows_ == 1 ? start_of_prologue(linear) : linear,
                     is_ours && has_epilogue ? reader + 1 : reader};
    if (gemm.begin == linear) fuse_norm_and_quantize(linear - 2);
    take(gemm.size() > 1 ? Kind::gemm : Kind::unfused, gemm);
    if (gemm.end == reader && reader_can_quantize) take(Kind::activation_quantize, {reader, reader + 2});
  }

  // The first node that a GEMV (M = 1) can absorb as its prologue, or `linear` if there is none. Every thread
  // block normalises and quantises the one row for itself, while it waits for its first weights.
  int64_t start_of_prologue(int64_t linear) const {
    int64_t start = linear;
    if (is<op::Quantize>(start - 1)) {
      const bool fits = quantizes_whole_rows(group_[start - 1]) &&
                        group_[linear].in<op::Linear>().x.columns() <= max_gemv_k;
      if (!fits || start - 1 < next_) return start;
      --start;
    }
    return is<op::Norm>(start - 1) && is_plain_rms_norm(group_[start - 1]) ? start - 1 : start;
  }

  // --reproducible does not use the fused norm-and-quantise kernel. An RMSNorm must then sum in the same
  // order as the GEMV's prologue, and that kernel sums in another.
  void fuse_norm_and_quantize(int64_t norm) {
    if (is<op::Norm>(norm) && is<op::Quantize>(norm + 1) && !settings_.fixed_order &&
        group_[norm].op.as<op::Norm>().is_plain() && quantizes_whole_rows(group_[norm + 1]))
      take(Kind::norm_quantize, {norm, norm + 2});
  }

  // The fused kernel sums a head's squares in another order than the separate norm kernel, so --reproducible
  // does not use it. It reduces with warp shuffles, which need a head size that is a power of two.
  void fuse_qk_norms() {
    const auto& norm = group_[0].op.as<op::Norm>();
    const int32_t head_size = group_[2].op.as<op::AppendKv>().head_size;
    if (!settings_.fixed_order && norm == group_[1].op.as<op::Norm>() && norm.group_size == head_size &&
        std::has_single_bit<uint32_t>(head_size) && rotates_whole_heads(group_[2]) &&
        !group_[0].in<op::Norm>().residual && !group_[1].in<op::Norm>().residual)
      take(Kind::qk_norm_rope_append, {0, 3});
  }

  // The MoE GEMV kernels sum in another order than the grouped GEMM, so --reproducible does not use them.
  void fuse_moe() {
    if (rows_ == 1 && is<op::SumExperts>(4) && !settings_.fixed_order &&
        group_[2].in<op::ExpertLinear>().x.dtype != DType::float32 &&
        group_[0].op.as<op::Route>().top_k <= max_gemv_routes) {
      take(Kind::moe_gemv, {0, 5});
    } else if (rows_ <= max_rows_routed_in_one_block) {
      take(Kind::route_and_group, {0, 2});
    }
  }

  template <typename... Kinds>
  bool is(int64_t index) const {
    return index >= 0 && index < std::ssize(group_) && group_[index].op.template is<Kinds...>();
  }

  void leave_unfused_until(int64_t end) {
    for (; next_ < end; ++next_) chosen_.push_back({Kind::unfused, {next_, next_ + 1}});
  }

  void take(Kind kind, Range nodes) {
    leave_unfused_until(nodes.begin);
    chosen_.push_back({kind, nodes});
    next_ = nodes.end;
  }

  std::span<const Binding> group_;
  int64_t rows_;
  const CudaFusionSettings& settings_;
  std::vector<KernelChoice> chosen_;
  int64_t next_ = 0;  // the first node that has no kernel yet
};

}  // namespace

std::span<const Fusion> cuda_fusions() { return all_fusions(); }

std::vector<KernelChoice> choose_cuda_kernels(std::span<const Binding> group, int64_t rows,
                                              const CudaFusionSettings& settings) {
  if (group.size() == 1) return {{KernelChoice::Kind::unfused, {0, 1}}};
  return KernelChooser(group, rows, settings).choose();
}

std::vector<BoundKernel> bind_cuda_choices(std::span<const Binding> group, std::span<const Sizes> buckets,
                                           const CudaFusionSettings& settings,
                                           const std::function<Kernel(const KernelChoice&)>& bind) {
  if (group.size() == 1) return {{{0, 1}, bind({KernelChoice::Kind::unfused, {0, 1}})}};

  const Dim rows = group.front().inputs[0].rows();
  const auto by_rows = std::make_shared<std::map<int64_t, std::vector<KernelChoice>>>();
  std::vector<KernelChoice> needed;
  for (const Sizes& bucket : buckets) {
    const auto [entry, added] = by_rows->try_emplace(bucket.of(rows));
    if (!added) continue;
    entry->second = choose_cuda_kernels(group, entry->first, settings);
    for (const KernelChoice& choice : entry->second) {
      if (std::ranges::count(needed, choice) == 0) needed.push_back(choice);
    }
  }
  std::ranges::stable_sort(needed, {}, [](const KernelChoice& choice) { return choice.nodes.begin; });

  std::vector<BoundKernel> kernels;
  kernels.reserve(needed.size());
  for (const KernelChoice& choice : needed) {
    const auto runs_at = [by_rows, rows, choice](const Sizes& sizes) {
      const auto found = by_rows->find(sizes.of(rows));
      if (found == by_rows->end()) throw Error("no kernels were bound for {} rows", sizes.of(rows));
      return std::ranges::count(found->second, choice) > 0;
    };
    kernels.push_back({choice.nodes, bind(choice), runs_at});
  }
  return kernels;
}

}  // namespace infer_dist::kernels
