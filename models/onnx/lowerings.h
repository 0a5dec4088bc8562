#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "models/onnx/call.h"

// A *lowering* expresses one ONNX op in the ops of core/ops/tensor. Each file in ops/ adds those of one
// family.

namespace infer_dist::models {

struct OnnxResults {
  OnnxResults(const Tensor& only) : tensors{only} {}
  OnnxResults(std::initializer_list<Tensor> all) : tensors(all) {}
  OnnxResults(std::vector<Tensor> all) : tensors(std::move(all)) {}

  std::vector<Tensor> tensors;
};

using OnnxLowerings = std::map<std::string, std::function<OnnxResults(OnnxCall&)>>;  // by the op's name

const OnnxLowerings& onnx_lowerings();

void add_attention_lowerings(OnnxLowerings& table);
void add_collective_lowerings(OnnxLowerings& table);
void add_constant_lowerings(OnnxLowerings& table);
void add_elementwise_lowerings(OnnxLowerings& table);
void add_indexing_lowerings(OnnxLowerings& table);
void add_matmul_lowerings(OnnxLowerings& table);
void add_norm_lowerings(OnnxLowerings& table);
void add_reduction_lowerings(OnnxLowerings& table);
void add_resize_lowerings(OnnxLowerings& table);
void add_shape_lowerings(OnnxLowerings& table);
void add_window_lowerings(OnnxLowerings& table);

// Throws one InputError that lists all the ops without a lowering, or names an opset that we do not know.
void require_supported_ops(std::span<const OnnxNode> nodes);

bool is_onnx_collective(const OnnxNode& node);
// The sum or another reduction of x over all ranks.
Tensor lower_all_reduce(OnnxCall& call, const Tensor& x, ReduceKind kind);

}  // namespace infer_dist::models
