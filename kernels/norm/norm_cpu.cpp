#include <algorithm>
#include <functional>

#include "kernels/cpu/cpu_context.h"
#include "kernels/norm/norm.h"

namespace infer_dist::kernels {

void norm_cpu(const CpuContext& cpu, const Args<op::Norm>& args) {
  const auto& in = args.in;
  const int64_t columns = in.x.columns;
  cpu.for_rows(in.x.rows, columns, [&](int64_t row) {
    const float* x = in.x.row(row);
    if (in.residual) {
      std::transform(x, x + columns, in.residual.row(row), args.out.sum.row(row), std::plus<>());
      x = args.out.sum.row(row);
    }
    for (int64_t first = 0; first < columns; first += in.weight.columns) {
      cpu.instructions->norm({x + first, in.weight.as<float>(), in.bias.as<float>(),
                              args.out.y.row(row) + first, in.weight.columns, args.op});
    }
  });
}

}  // namespace infer_dist::kernels
