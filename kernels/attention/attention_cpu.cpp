#include "kernels/attention/attention_cpu.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/attention/plan.h"

namespace infer_dist {
namespace {

constexpr int32_t cpu_narrow_rows = 24;
constexpr int32_t cpu_wide_rows = 48;

// The workspace, in floats: each thread's scratch, then the rows of the partial results.
struct AttentionSpace {
  int64_t row_stride;  // of queries and of weighted values
  int64_t thread_floats;
  int64_t partial_row_floats;  // the output, then its log-sum-exp

  explicit AttentionSpace(int64_t head_size)
      : row_stride(round_up(head_size, widest_vector)),
        thread_floats(cpu_wide_rows * (2 * row_stride + attention_kv_block)),
        partial_row_floats(head_size + 1) {}
};

class CpuAttention {
 public:
  CpuAttention(const op::Attention& op, const Binding& binding, const CpuContext& cpu)
      : op_(op),
        cpu_(cpu),
        q_(binding.inputs[0]),
        k_cache_(binding.inputs[1]),
        v_cache_(binding.inputs[2]),
        table_(binding.inputs[3]),
        lengths_(binding.inputs[4].as<int32_t>()),
        output_(binding.outputs[0]),
        space_(op.shape.head_size),
        workspace_(static_cast<float*>(binding.workspace)) {}

  void operator()(const Launch& launch) const {
    const AttentionTiling tiling = cpu_attention_tiling(cpu_);
    const AttentionWork work =
        AttentionLayout(op_.shape, tiling, launch.bucket).view(launch.step.attention_plans[op_.cache_group]);
    // Wide work is the longer, so it starts first.
    const int64_t wide = launch.bucket.decode_only ? 0 : tiling.wide_workers;
    cpu_.pool->run(wide + tiling.narrow_workers, [&](int64_t task, int thread) {
      const int32_t* offsets = task < wide ? work.wide_offsets + task : work.narrow_offsets + (task - wide);
      for (int32_t item = offsets[0]; item < offsets[1]; ++item) attend(work.items[item], thread);
    });
    for (const AttentionMerge& each : std::span(work.merges, *work.merge_count)) merge(each);
  }

 private:
  float* head_in(const Operand& matrix, const QueryTile& tile, int32_t row) const {
    const int64_t index = tile.first_row + row;
    return row_of(matrix, tile.first_token + index / tile.heads) +
           (tile.first_head + index % tile.heads) * op_.shape.head_size;
  }

  float* partial_row(int64_t partial, int32_t row) const {
    return workspace_ + cpu_.pool->threads() * space_.thread_floats +
           (partial * cpu_narrow_rows + row) * space_.partial_row_floats;
  }

  int32_t oldest_key(int32_t position) const {
    return op_.shape.window > 0 ? std::max(0, position - op_.shape.window + 1) : 0;
  }

  void attend(const AttentionItem& item, int thread) const {
    const AttentionShape& shape = op_.shape;
    const int32_t rows = item.tile.rows;
    const int32_t length = lengths_[item.sequence];
    float* queries = workspace_ + thread * space_.thread_floats;
    std::array<int32_t, cpu_wide_rows> positions{};
    std::array<VisibleKeys, cpu_wide_rows> visible{};
    std::array<float, cpu_wide_rows> largest{};
    std::array<float, cpu_wide_rows> total{};
    std::array<const float*, attention_kv_block> keys{};
    std::array<const float*, attention_kv_block> values{};
    AttentionBlock block{.queries = queries,
                         .visible = visible.data(),
                         .keys = keys.data(),
                         .values = values.data(),
                         .largest = largest.data(),
                         .total = total.data(),
                         .weighted = queries + rows * space_.row_stride,
                         .scores = queries + 2 * space_.row_stride * rows,
                         .rows = rows,
                         .head_size = shape.head_size,
                         .row_stride = space_.row_stride};
    largest.fill(std::numeric_limits<float>::lowest());
    std::fill_n(block.weighted, rows * space_.row_stride, 0.F);
    for (int32_t row = 0; row < rows; ++row) {
      positions[row] = query_position(item, length, row);
      const float* query = head_in(q_, item.tile, row);
      std::transform(query, query + shape.head_size, queries + row * space_.row_stride,
                     [scale = op_.scale](float x) { return x * scale; });
    }

    const KeyRange range = keys_of(item, length, shape.window);
    const int32_t* pages = row_of<int32_t>(table_, item.table_row);
    const int page_bits = std::countr_zero(static_cast<uint32_t>(shape.page_size));
    for (int32_t first = range.begin; first < range.end; first += attention_kv_block) {
      const auto in_block = [&](int32_t key) { return std::clamp(key - first, 0, attention_kv_block); };
      block.present = {in_block(oldest_key(positions[0])), in_block(range.end)};
      if (block.present.begin >= block.present.end) continue;
      for (int32_t row = 0; row < rows; ++row) {
        visible[row] = {in_block(oldest_key(positions[row])),
                        in_block(std::min(positions[row] + 1, range.end))};
      }
      for (int32_t i = 0; i < attention_kv_block; ++i) {
        const int32_t key = first + std::clamp(i, block.present.begin, block.present.end - 1);
        const int64_t offset =
            pages[key >> page_bits] * k_cache_.stride +
            (int64_t{item.kv_head} * shape.page_size + (key & (shape.page_size - 1))) * shape.head_size;
        keys[i] = k_cache_.as<float>() + offset;
        values[i] = v_cache_.as<float>() + offset;
      }
      cpu_.instructions->attend(block);
    }
    finish(item, block);
  }

  void finish(const AttentionItem& item, const AttentionBlock& block) const {
    const bool whole = item.partial == AttentionItem::to_output;
    for (int32_t row = 0; row < item.tile.rows; ++row) {
      float* result = whole ? head_in(output_, item.tile, row) : partial_row(item.partial, row);
      const float* weighted = block.weighted + row * block.row_stride;
      const float scale = block.total[row] == 0 ? 0 : 1 / block.total[row];
      std::transform(weighted, weighted + block.head_size, result, [scale](float x) { return x * scale; });
      if (!whole) result[block.head_size] = block.largest[row] + std::log(block.total[row]);
    }
  }

  void merge(const AttentionMerge& merge) const {
    const int32_t head_size = op_.shape.head_size;
    for (int32_t row = 0; row < merge.tile.rows; ++row) {
      const auto part = [&](int32_t index) { return partial_row(merge.first_partial + index, row); };
      float largest = std::numeric_limits<float>::lowest();
      for (int32_t index = 0; index < merge.partials; ++index)
        largest = std::max(largest, part(index)[head_size]);
      float* result = head_in(output_, merge.tile, row);
      std::fill_n(result, head_size, 0.F);
      float total = 0;
      for (int32_t index = 0; index < merge.partials; ++index) {
        const float* partial = part(index);
        const float weight = std::exp(partial[head_size] - largest);
        total += weight;
        for (int32_t i = 0; i < head_size; ++i) result[i] += weight * partial[i];
      }
      if (total == 0) continue;
      for (int32_t i = 0; i < head_size; ++i) result[i] /= total;
    }
  }

  op::Attention op_;
  CpuContext cpu_;
  Operand q_;
  Operand k_cache_;
  Operand v_cache_;
  Operand table_;
  const int32_t* lengths_;
  Operand output_;
  AttentionSpace space_;
  float* workspace_;
};

}  // namespace

AttentionTiling cpu_attention_tiling(const CpuContext& cpu) {
  // More workers than threads, so that the others can take over from a thread that lags.
  return {.narrow_rows = cpu_narrow_rows,
          .narrow_workers = 2 * cpu.pool->threads(),
          .wide_rows = cpu_wide_rows,
          .wide_workers = 4 * cpu.pool->threads(),
          .fixed_order = cpu.options.fixed_order};
}

int64_t cpu_attention_workspace(const op::Attention& op, const CpuContext& cpu) {
  const AttentionSpace space(op.shape.head_size);
  const int64_t partial_rows = partial_capacity(cpu_attention_tiling(cpu)) * cpu_narrow_rows;
  return (cpu.pool->threads() * space.thread_floats + partial_rows * space.partial_row_floats) *
         int64_t{sizeof(float)};
}

Kernel bind_cpu(const op::Attention& op, const Binding& binding, const CpuContext& cpu) {
  return CpuAttention(op, binding, cpu);
}

}  // namespace infer_dist
