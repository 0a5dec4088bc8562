#include "kernels/attention/checked/settings.h"

#include <bit>

#include "core/base/error.h"

namespace infer_dist::kernels {
namespace {

constexpr int32_t most_heads = INT16_MAX;  // AttentionItem stores head counts in 16 bits
constexpr int32_t most_splits = 1024;

void require_head_size(const char* name, int32_t size) {
  if (size < 8 || size > largest_head_size || size % 8 != 0) {
    throw InputError("{} is {}, but there are kernels only for multiples of 8 up to {}", name, size,
                     largest_head_size);
  }
}

void complete_heads(AttentionSpec& spec) {
  require_between("query_heads", spec.query_heads, 1, most_heads);
  require_between("kv_heads", spec.kv_heads, 1, most_heads);
  if (spec.group == 0) {
    if (spec.query_heads % spec.kv_heads != 0) {
      throw InputError("query_heads is {}, which is no multiple of kv_heads, {}", spec.query_heads,
                       spec.kv_heads);
    }
    spec.group = spec.query_heads / spec.kv_heads;
  }
  require_between("group", spec.group, 1, most_heads);
  require_between("group_offset", spec.group_offset, 0, spec.group - 1);
  if (const int32_t last = (spec.query_heads - 1 + spec.group_offset) / spec.group; last >= spec.kv_heads) {
    throw InputError("kv_heads is {}, but with this group the last query head reads KV head {}",
                     spec.kv_heads, last);
  }
}

void check_spec_types(const AttentionSpec& spec) {
  if (!is_float(spec.query_dtype) && !is_float8(spec.query_dtype)) {
    throw InputError("the queries' dtype is {}, which is no float type", name_of(spec.query_dtype));
  }
  if (spec.kv_dtype != spec.query_dtype && !is_float8(spec.kv_dtype)) {
    throw InputError("kv_dtype is {}, but {} queries have kernels only for their own type and for FP8",
                     name_of(spec.kv_dtype), name_of(spec.query_dtype));
  }
}

}  // namespace

void require_between(const char* name, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high) throw InputError("{} is {}, not from {} to {}", name, value, low, high);
}

AttentionSpec checked_spec(AttentionSpec spec) {
  complete_heads(spec);
  if (spec.value_size == 0) spec.value_size = spec.head_size;
  require_head_size("head_size", spec.head_size);
  require_head_size("value_size", spec.value_size);
  check_spec_types(spec);
  require_between("page_size", spec.page_size, 0, longest_sequence);
  if (std::popcount(static_cast<uint32_t>(spec.page_size)) > 1) {
    throw InputError("page_size is {}, which is no power of two", spec.page_size);
  }
  require_between("the window's left", spec.mask.left, 0, AttentionMask::unbounded);
  require_between("the window's right", spec.mask.right, 0, AttentionMask::unbounded);
  return spec;
}

void check_options(const AttentionOptions& options) {
  require_between("splits", options.splits, 0, most_splits);
  if (options.fixed_order && options.splits > 0) {
    throw InputError("fixed_order cuts the keys at fixed positions, so it cannot be combined with splits");
  }
}

}  // namespace infer_dist::kernels
