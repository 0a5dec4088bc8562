#include <algorithm>
#include <cmath>
#include <map>

#include "core/passes/tensor/recognize.h"
#include "core/passes/tensor/rewriter.h"

// Exporters write GELU in a dozen orders of operations. So a program is recognised by its values, not by its
// form. That is sound for a short program of smooth functions, which cannot agree at all the probes and
// differ between them.

namespace infer_dist {
namespace {

// A cast to less than the input's precision rounds, and so is not smooth.
bool is_smooth_step(const Instruction& step, DType input) {
  using enum Opcode;
  constexpr std::array smooth = {load, constant, cast, negate,   exp,      tanh,
                                 erf,  sigmoid,  add,  subtract, multiply, divide};
  return is_float(input) && (step.dtype == input || step.dtype == DType::float32) &&
         std::ranges::count(smooth, step.code) > 0;
}

std::vector<float> activation_probes() {
  std::vector<float> probes = {-1e4F, -300, -20, 20, 300, 1e4F};
  for (int step = -40; step <= 40; ++step) probes.push_back(0.19F * static_cast<float>(step));
  return probes;
}

// The opcode that computes the same as `pointwise`, or `load` if there is none.
Opcode equivalent_activation(op::Pointwise pointwise, const Evaluator& evaluate) {
  // The program's constants were rounded to its dtype, and the tolerance allows for that.
  const DType dtype = pointwise.program.back().dtype;
  float tolerance = dtype == DType::float32 ? 2e-6F : dtype == DType::float16 ? 3e-4F : 2e-3F;
  for (Instruction& step : pointwise.program) step.dtype = DType::float32;
  Graph graph;
  const std::vector<float> probes = activation_probes();
  const Tensor x = Tensor::floats(graph, probes);
  const std::vector<float> given = evaluate(graph, apply_op(pointwise, {x}).id()).floats();

  Opcode best = Opcode::load;
  for (const Opcode candidate : {Opcode::gelu, Opcode::gelu_tanh, Opcode::silu}) {
    const std::vector<float> wanted = evaluate(graph, x.map(candidate).id()).floats();
    float worst = 0;
    for (size_t i = 0; i < probes.size(); ++i) {
      const float error = std::abs(given[i] - wanted[i]) / std::max(1.F, std::abs(wanted[i]));
      // An epsilon that is added to the result is within the tolerance, but shows at zero.
      const bool has_offset = probes[i] == 0 && given[i] != 0;
      worst = std::isnan(error) || has_offset ? INFINITY : std::max(worst, error);
    }
    if (worst > tolerance) continue;
    best = candidate;
    tolerance = worst;
  }
  return best;
}

}  // namespace

void recognize_activations(Graph& graph, const Evaluator& evaluate) {
  std::map<std::string, Opcode> known;  // by the program's text
  rewrite(graph, evaluate, [&](Rewriter& r, const Node& node) -> Tensor {
    const auto pointwise = node.match<op::Pointwise>();
    if (!pointwise || pointwise->in.b != no_value ||
        r.old().type(pointwise->in.a) != r.old().type(pointwise->out.y) ||
        !std::ranges::all_of(pointwise->op.program, [&](const Instruction& step) {
          return is_smooth_step(step, r.old().type(pointwise->in.a).dtype);
        }))
      return {};
    const auto [entry, is_new] = known.try_emplace(node.op.attributes());
    if (is_new) entry->second = equivalent_activation(pointwise->op, evaluate);
    return entry->second != Opcode::load ? r[pointwise->in.a].map(entry->second) : Tensor();
  });
}

}  // namespace infer_dist
