#include <algorithm>
#include <functional>

#include "kernels/cpu/cpu_context.h"
#include "kernels/elementwise/elementwise.h"

namespace infer_dist::kernels {
namespace {

template <typename Combine>
void combine_rows(const CpuContext& cpu, const MatrixView& a, const MatrixView& b, const MatrixView& y) {
  cpu.for_rows(y.rows, y.columns, [&](int64_t row) {
    std::transform(a.row(row), a.row(row) + y.columns, b.row(row), y.row(row), Combine());
  });
}

}  // namespace

void add_cpu(const CpuContext& cpu, const Args<op::Add>& args) {
  combine_rows<std::plus<>>(cpu, args.in.a, args.in.b, args.out.y);
}

void multiply_cpu(const CpuContext& cpu, const Args<op::Multiply>& args) {
  combine_rows<std::multiplies<>>(cpu, args.in.a, args.in.b, args.out.y);
}

void scale_cpu(const CpuContext& cpu, const Args<op::Scale>& args) {
  const MatrixView& x = args.in.x;
  cpu.for_rows(x.rows, x.columns, [&](int64_t row) {
    std::transform(x.row(row), x.row(row) + x.columns, args.out.y.row(row),
                   [factor = args.op.factor](float value) { return factor * value; });
  });
}

void soft_cap_cpu(const CpuContext& cpu, const Args<op::SoftCap>& args) {
  const MatrixView& x = args.in.x;
  cpu.for_rows(x.rows, x.columns, [&](int64_t row) {
    cpu.instructions->soft_cap(args.op.cap, x.row(row), args.out.y.row(row), x.columns);
  });
}

void activation_cpu(const CpuContext& cpu, const Args<op::Activation>& args) {
  const auto& in = args.in;
  cpu.for_rows(in.x.rows, in.x.columns, [&](int64_t row) {
    cpu.instructions->activate(args.op.function, in.x.row(row), in.up ? in.up.row(row) : nullptr,
                               args.out.y.row(row), in.x.columns);
  });
}

}  // namespace infer_dist::kernels
