#include "weights/loader/unused_tensors.h"

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/format.h"
#include "weights/quant/scales.h"

namespace infer_dist::weights {
namespace {

// Tensors that are rightly unused: RoPE tables and causal masks, which old versions of transformers saved,
// and FP8's static scales for activations and the KV cache.
constexpr std::string_view needless_endings[] = {
    "rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias", ".attention.bias", ".attention.masked_bias",
    ".input_scale",        ".k_scale",   ".v_scale",          ".kv_scale"};
// The image side of a multimodal model, which no text passes through.
constexpr std::string_view image_modules[] = {"vision_tower.", "multi_modal_projector."};

bool is_needless(std::string_view name) {
  return std::ranges::any_of(needless_endings,
                             [&](std::string_view ending) { return name.ends_with(ending); }) ||
         std::ranges::any_of(
             image_modules, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

// "layers.12.mlp" and "layers.3.mlp" both give "layers..mlp".
std::string without_indices(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

}  // namespace

std::optional<std::string> describe_unused_tensors(const Checkpoint& checkpoint,
                                                   std::span<const TensorInfo> used) {
  std::set<std::string> unused;
  for (const TensorInfo& tensor : checkpoint.tensors()) unused.insert(tensor.name);
  for (const std::string& name : checkpoint.unsupported_tensors()) unused.insert(name);
  for (const TensorInfo& tensor : used) {
    unused.erase(tensor.name);
    if (is_float(tensor.dtype)) continue;
    unused.erase(tensor.name + StoredScales::suffix);
    unused.erase(tensor.name + StoredScales::suffix + "_inv");
  }
  std::erase_if(unused, is_needless);
  if (unused.empty()) return std::nullopt;

  // Of the tensors whose names differ only in a layer's or an expert's index, only the first is named.
  constexpr size_t most_named = 8;
  std::set<std::string> kinds;
  std::string names;
  for (const std::string& name : unused) {
    if (kinds.size() < most_named && kinds.insert(without_indices(name)).second)
      names += (names.empty() ? "" : ", ") + quote(name);
  }
  if (unused.size() > kinds.size()) names += fmt::format(" and {} more", unused.size() - kinds.size());
  return fmt::format(
      "the model that config.json describes has no place for these tensors, which are not used: {}", names);
}

}  // namespace infer_dist::weights
