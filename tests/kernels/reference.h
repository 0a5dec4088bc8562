#pragma once

#include "core/ops/activation_function.h"
#include "core/ops/attention.h"
#include "core/ops/norm.h"
#include "core/ops/step_data.h"
#include "tests/kernels/matrix.h"

// The ops, written naively in float64. Kernels are taken to compute in float32; `dtype` is what they may
// round intermediate results to. An optional operand is absent when it has no rows.

namespace infer_dist::kernels {

Estimates reference_linear(const Matrix& x, const Matrix& weight, const Matrix& bias);
Estimates reference_norm(const op::Norm& norm, const Matrix& x, const Matrix& weight, const Matrix& bias,
                         DType dtype);
Estimates reference_sum(const Matrix& a, const Matrix& b);
Estimates reference_product(const Matrix& a, const Matrix& b);
Estimates reference_activation(ActivationFunction function, const Matrix& x, const Matrix& up, DType dtype);
Estimates reference_rotary(const Matrix& x, std::span<const int32_t> positions, const Matrix& frequencies);

// Row i of q is the query at position start + i; k and v have a row for each position of the sequence.
Estimates reference_attention(const op::Attention& attention, const Matrix& q, int32_t start, const Matrix& k,
                              const Matrix& v, const Matrix& slopes, DType dtype);

// Token ids by falling logit, and ties by rising id.
std::vector<int32_t> ranked_tokens(std::span<const float> logits);
double log_sum_exp(std::span<const float> logits);

// How many of the ranked tokens the filters keep, when their limits are loosened by `margin`.
int64_t kept_tokens(std::span<const float> logits, std::span<const int32_t> ranked,
                    const SamplingParams& params, double margin);

// Whether `token` wins the draw, given that rounding may decide near-ties and the edge of a filter.
bool wins_draw(int32_t token, std::span<const float> logits, std::span<const int32_t> ranked,
               const SamplingParams& params, int32_t position);

// A chi-squared test at four standard deviations, of the tokens drawn against weights of any sum.
bool follow_distribution(std::span<const RowResult> draws, std::span<const double> weights);

}  // namespace infer_dist::kernels
