#include <algorithm>

#include "kernels/tensor/cpu/tensor_kernels.h"
#include "kernels/tensor/window_kernels.h"

// A convolution is a GEMM whose rows are the windows of the output pixels (im2col). Each task gathers the
// windows of its own pixels.

namespace infer_dist::kernels {
namespace {

class CpuConvolution {
 public:
  CpuConvolution(const CpuContext& cpu, const TensorArgs<op::Convolution>& args)
      : cpu_(cpu),
        args_(args),
        geometry_(args.op.window, args.in.x),
        group_inputs_(geometry_.channels / args.op.groups),
        outputs_(args.in.weight.shape[0]),
        group_outputs_(outputs_ / args.op.groups),
        depth_(geometry_.taps() * group_inputs_) {}

  void run() const {
    const int64_t pixels = args_.out.y.elements() / outputs_;
    const int64_t row_tiles = ceil_div(pixels, cpu_tile_rows);
    const int64_t wanted = ceil_div(4 * int64_t{cpu_.pool->threads()}, row_tiles);
    const int64_t width =
        std::min(round_up(ceil_div(outputs_, wanted), linear_panel_outputs), cpu_tile_columns);
    const int64_t column_tiles = ceil_div(outputs_, width);
    cpu_.pool->run(row_tiles * column_tiles, [&](int64_t task, int thread) {
      const int64_t first = task % column_tiles * width;
      run_tile(even_part(pixels, row_tiles, task / column_tiles), {first, std::min(first + width, outputs_)},
               {args_.workspace, thread, cpu_tile_rows * depth_});
    });
  }

 private:
  void run_tile(Range pixels, Range channels, const TileScratch& scratch) const {
    const auto& [x, weight, bias, residual] = args_.in;
    for (int64_t row = 0; row < pixels.size(); ++row) {
      float* sums = scratch.sums + row * cpu_tile_columns;
      std::fill_n(sums, channels.size(), 0.F);
      if (bias) widen_elements(bias.data, bias.dtype, channels.begin, 1, channels.size(), sums);
    }
    for (int64_t group = channels.begin / group_outputs_; group * group_outputs_ < channels.end; ++group) {
      const Range own = intersect(channels, {group * group_outputs_, (group + 1) * group_outputs_});
      gather_windows(pixels, group, scratch.packed);
      cpu_.instructions->linear({.x = scratch.packed,
                                 .x_stride = depth_,
                                 .weight = element_address(weight, own.begin * depth_),
                                 .weight_stride = depth_,
                                 .weight_dtype = weight.dtype,
                                 .sums = scratch.sums + own.begin - channels.begin,
                                 .sums_stride = cpu_tile_columns,
                                 .rows = pixels.size(),
                                 .outputs = own.size(),
                                 .depth = depth_,
                                 .panel = scratch.panel});
    }
    for (int64_t row = 0; row < pixels.size(); ++row) {
      float* sums = scratch.sums + row * cpu_tile_columns;
      const int64_t first = (pixels.begin + row) * outputs_ + channels.begin;
      if (residual) {
        widen_elements(residual.data, residual.dtype, first, 1, channels.size(), scratch.panel);
        for (int64_t i = 0; i < channels.size(); ++i) sums[i] += scratch.panel[i];
      }
      if (args_.op.relu)
        cpu_.instructions->activate(ActivationFunction::relu, sums, nullptr, sums, channels.size());
      narrow_elements(sums, channels.size(), args_.out.y.data, args_.out.y.dtype, first);
    }
  }

  void gather_windows(Range pixels, int64_t group, float* windows) const {
    const StridedView& x = args_.in.x;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, windows += depth_) {
      if (geometry_.taps() > 1 || !is_unpadded()) std::fill_n(windows, depth_, 0.F);
      geometry_.for_each_tap(pixel, [&](int64_t tap, int64_t source) {
        widen_elements(x.data, x.dtype, source * geometry_.channels + group * group_inputs_, 1, group_inputs_,
                       windows + tap * group_inputs_);
      });
    }
  }

  bool is_unpadded() const {
    return std::ranges::all_of(geometry_.axes,
                               [](const WindowAxis& axis) { return axis.pad_before + axis.pad_after == 0; });
  }

  const CpuContext& cpu_;
  const TensorArgs<op::Convolution>& args_;
  WindowGeometry geometry_;
  int64_t group_inputs_;
  int64_t outputs_;
  int64_t group_outputs_;
  int64_t depth_;  // the GEMM's K
};

}  // namespace

int64_t convolution_cpu_workspace(const CpuContext& cpu, const op::Convolution::Inputs<TensorType>& in) {
  return TileScratch::bytes(cpu, cpu_tile_rows * (in.weight.elements({}) / in.weight.shape[0].factor));
}

void convolution_cpu(const CpuContext& cpu, const TensorArgs<op::Convolution>& args) {
  CpuConvolution(cpu, args).run();
}

}  // namespace infer_dist::kernels
