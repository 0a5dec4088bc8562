#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/ops/attention_shape.h"

namespace infer_dist::kernels {

// The backends' names in flags and in Python, in the order of AttentionBackend.
constexpr std::array<const char*, 4> attention_backend_names = {"auto", "native", "mma_sync", "cudnn"};

constexpr std::string_view attention_backend_name(AttentionBackend backend) {
  return attention_backend_names.at(static_cast<size_t>(backend));
}

constexpr std::optional<AttentionBackend> parse_attention_backend(std::string_view name) {
  for (size_t i = 0; i < attention_backend_names.size(); ++i) {
    if (name == attention_backend_names[i]) return static_cast<AttentionBackend>(i);
  }
  return std::nullopt;
}

constexpr bool needs_gpu(AttentionBackend backend) {
  return backend == AttentionBackend::mma_sync || backend == AttentionBackend::cudnn;
}

}  // namespace infer_dist::kernels
