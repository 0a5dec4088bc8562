#pragma once

#include "core/ops/tensor/rows.h"
#include "kernels/tensor/arithmetic.h"
#include "kernels/tensor/strided.h"

// The ops along the last axis, for both backends. A backend's `for_each_row(context, x, task)` calls the task
// with each row of x and a *team*: the threads that work on that row. A team has
//
//   lane(), size()          this thread's index, and the number of threads
//   reduce(value, join)     joins the threads' values with a commutative function, and gives all of them the
//   result

namespace infer_dist::kernels {

// An element, and its index in the row. It is none if the index is negative.
struct RowElement {
  Scalar value;
  int64_t index = -1;
};

// An order of a row's elements, with the most extreme first.
struct ExtremeOrder {
  DType dtype;
  bool largest;
  bool nan_first = true;
  bool later_first = false;  // among equal values

  INFER_DIST_HOST_DEVICE_INLINE bool outranks(Scalar a, Scalar b) const {
    if (!is_float(dtype))
      return largest ? integer_less(b.integer, a.integer, dtype) : integer_less(a.integer, b.integer, dtype);
    if (std::isnan(a.real()) != std::isnan(b.real())) return std::isnan(a.real()) == nan_first;
    return largest ? a.real() > b.real() : a.real() < b.real();
  }
  INFER_DIST_HOST_DEVICE_INLINE bool precedes(const RowElement& a, const RowElement& b) const {
    if (a.index < 0 || b.index < 0) return a.index >= 0;
    if (outranks(a.value, b.value)) return true;
    return !outranks(b.value, a.value) && (later_first ? a.index > b.index : a.index < b.index);
  }
  INFER_DIST_HOST_DEVICE_INLINE RowElement operator()(const RowElement& a, const RowElement& b) const {
    return precedes(a, b) ? a : b;
  }
};

// Joins `element(i)` for all i below `length`.
template <typename Team, typename T, typename Element, typename Join>
INFER_DIST_HOST_DEVICE_INLINE T fold_row(const Team& team, int64_t length, T identity, const Element& element,
                                         const Join& join) {
  for (int64_t i = team.lane(); i < length; i += team.size()) identity = join(identity, element(i));
  return team.reduce(identity, join);
}

// In double, so that a long row loses no precision.
template <typename Team, typename Element>
INFER_DIST_HOST_DEVICE_INLINE double sum_row(const Team& team, int64_t length, const Element& element) {
  return fold_row(team, length, 0.0, element, [](double a, double b) { return a + b; });
}

struct ReduceTask {
  StridedView x;
  StridedView y;
  ReduceKind kind;

  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index, const Team& team) const {
    const StridedRow row(x, index);
    const Scalar result = kind <= ReduceKind::product          ? total(row, team)
                          : kind == ReduceKind::farthest_index ? farthest(row, team)
                                                               : extreme(row, team);
    if (team.lane() == 0) store_scalar(y.data, y.dtype, index, result);
  }

  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE Scalar total(const StridedRow& row, const Team& team) const {
    const bool multiplies = kind == ReduceKind::product;
    const int64_t divisor = kind == ReduceKind::mean ? row.length : 1;
    const auto join = [=](auto a, auto b) { return multiplies ? a * b : a + b; };
    if (is_float(x.dtype)) {
      const auto element = [&](int64_t i) { return static_cast<double>(row.real(i)); };
      const double all = fold_row(team, row.length, multiplies ? 1.0 : 0.0, element, join);
      return Scalar::of_float(static_cast<float>(all / static_cast<double>(divisor)));
    }
    const auto element = [&](int64_t i) { return static_cast<uint64_t>(row.scalar(i).integer); };
    const auto all = static_cast<int64_t>(fold_row(team, row.length, uint64_t{multiplies}, element, join));
    return {
        wrap_integer(static_cast<int64_t>(apply_integer(Opcode::divide, all, divisor, x.dtype)), x.dtype)};
  }

  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE Scalar extreme(const StridedRow& row, const Team& team) const {
    const ExtremeOrder order{
        .dtype = x.dtype,
        .largest = kind == ReduceKind::max || kind >= ReduceKind::first_argmax,
        .later_first = kind == ReduceKind::last_argmin || kind == ReduceKind::last_argmax};
    const RowElement best = fold_row(
        team, row.length, RowElement{}, [&](int64_t i) { return RowElement{row.scalar(i), i}; }, order);
    return kind <= ReduceKind::max ? best.value : Scalar{best.index};
  }

  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE Scalar farthest(const StridedRow& row, const Team& team) const {
    const auto join = [](int64_t a, int64_t b) {
      const int64_t reach_of_a = a < 0 ? ~a : a;
      const int64_t reach_of_b = b < 0 ? ~b : b;
      return reach_of_a > reach_of_b || (reach_of_a == reach_of_b && a > b) ? a : b;
    };
    return {fold_row(team, row.length, int64_t{0}, [&](int64_t i) { return row.scalar(i).integer; }, join)};
  }
};

struct SoftmaxTask {
  StridedView x;
  StridedView y;
  bool logarithm;

  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index, const Team& team) const {
    const StridedRow in(x, index);
    const StridedRow out(y, index);
    const float largest = fold_row(
        team, in.length, -INFINITY, [&](int64_t i) { return in.real(i); },
        [](float a, float b) { return fmaxf(a, b); });
    const double exact_total =
        sum_row(team, in.length, [&](int64_t i) { return expf(in.real(i) - largest); });
    const auto total = static_cast<float>(exact_total);
    // A total just above 1 would round to 1, and the likeliest element's log-probability to 0.
    const float log_total = log1pf(static_cast<float>(exact_total - 1));
    for (int64_t i = team.lane(); i < in.length; i += team.size())
      out.set(i, logarithm ? in.real(i) - largest - log_total : expf(in.real(i) - largest) / total);
  }
};

struct NormalizeTask {
  op::Normalize norm;
  op::Normalize::Inputs<StridedView> in;
  op::Normalize::Outputs<StridedView> out;

  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index, const Team& team) const {
    StridedRow x(in.x, index);
    if (in.residual) {
      // Each thread reads back only the sums that it has written.
      const StridedRow residual(in.residual, index);
      const StridedRow sum(out.sum ? out.sum : out.y, index);
      for (int64_t i = team.lane(); i < x.length; i += team.size()) sum.set(i, x.real(i) + residual.real(i));
      x = sum;
    }
    const auto mean_of = [&](const auto& element) {
      return static_cast<float>(sum_row(team, x.length, element) / static_cast<double>(x.length));
    };
    const float mean = norm.centred ? mean_of([&](int64_t i) { return x.real(i); }) : 0;
    const float variance = mean_of([&](int64_t i) { return (x.real(i) - mean) * (x.real(i) - mean); });
    const float scale = 1 / sqrtf(variance + norm.epsilon);
    const StridedRow weight(in.weight, 0);
    const StridedRow bias(in.bias, 0);
    const StridedRow y(out.y, index);
    for (int64_t i = team.lane(); i < x.length; i += team.size())
      y.set(i, (x.real(i) - mean) * scale * (in.weight ? weight.real(i) : 1) + (in.bias ? bias.real(i) : 0));
  }
};

// Finds each of the k results by a pass over the row. NaN counts as the largest value.
struct TopKTask {
  op::TopK top;
  StridedView x;
  op::TopK::Outputs<StridedView> out;

  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index, const Team& team) const {
    const StridedRow row(x, index);
    const ExtremeOrder order{.dtype = x.dtype, .largest = top.largest, .nan_first = top.largest};
    RowElement last;
    const auto unless_taken = [&](int64_t i) {
      const RowElement element{row.scalar(i), i};
      return last.index < 0 || order.precedes(last, element) ? element : RowElement{};
    };
    for (int64_t rank = 0; rank < top.k; ++rank) {
      last = fold_row(team, row.length, RowElement{}, unless_taken, order);
      if (team.lane() != 0) continue;
      StridedRow(out.values, index).set(rank, last.value);
      StridedRow(out.indices, index).set(rank, Scalar{last.index});
    }
  }
};

struct CumulativeSumTask {
  StridedView x;
  StridedView y;

  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index) const {
    const StridedRow in(x, index);
    const StridedRow out(y, index);
    Scalar sum;
    for (int64_t i = 0; i < in.length; ++i) {
      sum = apply_opcode(Opcode::add, x.dtype, x.dtype, sum, in.scalar(i));
      out.set(i, sum);
    }
  }
};

inline int64_t count_rows(const StridedView& x) {
  StridedView leading = x;
  --leading.axes;
  return leading.elements();
}

template <typename Context>
void reduce_kernel(const Context& context, const TensorArgs<op::Reduce>& args) {
  for_each_row(context, args.in.x, ReduceTask{args.in.x, args.out.y, args.op.kind});
}

template <typename Context>
void softmax_kernel(const Context& context, const TensorArgs<op::Softmax>& args) {
  for_each_row(context, args.in.x, SoftmaxTask{args.in.x, args.out.y, args.op.logarithm});
}

template <typename Context>
void normalize_kernel(const Context& context, const TensorArgs<op::Normalize>& args) {
  for_each_row(context, args.in.x, NormalizeTask{args.op, args.in, args.out});
}

template <typename Context>
void top_k_kernel(const Context& context, const TensorArgs<op::TopK>& args) {
  for_each_row(context, args.in.x, TopKTask{args.op, args.in.x, args.out});
}

template <typename Context>
void cumulative_sum_kernel(const Context& context, const TensorArgs<op::CumulativeSum>& args) {
  for_each_element(context, count_rows(args.in.x), CumulativeSumTask{args.in.x, args.out.y});
}

}  // namespace infer_dist::kernels
