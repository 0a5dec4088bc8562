#include "kernels/attention/cpu/tiles.h"

#include <array>
#include <limits>

#include "kernels/attention/elements/scores.h"

namespace infer_dist::kernels {
namespace {

constexpr int32_t cpu_decode_rows = 24;
constexpr int32_t cpu_prefill_rows = 48;

// The workspace's sizes, in floats. It holds each thread's scratch, followed by the rows of partial results.
struct AttentionSpace {
  int64_t query_stride;
  int64_t value_stride;
  int64_t thread_floats;       // Q, the output sums, the scores, and one block of K and V as floats
  int64_t partial_row_floats;  // the output sums, the maximum score and the softmax's sum

  explicit AttentionSpace(const AttentionSpec& spec)
      : query_stride(round_up(spec.head_size, widest_vector)),
        value_stride(round_up(spec.value_size, widest_vector)),
        thread_floats((cpu_prefill_rows + cpu_block_keys) * (query_stride + value_stride) +
                      cpu_prefill_rows * cpu_block_keys),
        partial_row_floats(spec.value_size + 2) {}
};

bool has_dense_floats(const TensorView& tensor) {
  return tensor.dtype == DType::float32 && tensor.strides[3] == 1;
}

// The head at `offset` as contiguous floats. Points into the tensor if it is stored so, and otherwise
// converts it into `scratch`.
const float* dense_head(const TensorView& tensor, int64_t offset, int64_t size, float* scratch) {
  if (has_dense_floats(tensor)) return &element<float>(tensor, offset);
  if (tensor.strides[3] == 1) {
    convert_elements(&element<std::byte>(tensor, offset * size_of(tensor.dtype)), tensor.dtype, scratch,
                     DType::float32, size);
  } else {
    for (int64_t i = 0; i < size; ++i) scratch[i] = load_element(tensor, offset + i * tensor.strides[3]);
  }
  return scratch;
}

class CpuTiles {
 public:
  CpuTiles(const AttentionSpec& spec, const AttentionTensors& tensors, void* workspace, const CpuContext& cpu)
      : spec_(spec),
        tensors_(tensors),
        cpu_(cpu),
        paging_(spec),
        space_(spec),
        workspace_(static_cast<float*>(workspace)) {}

  void attend(const AttentionItem& item, int thread) const {
    const int32_t rows = item.rows;
    const int32_t length = kv_length_of(tensors_.cache, item.sequence, item.place);
    float* queries = workspace_ + thread * space_.thread_floats;
    float* weighted = queries + rows * space_.query_stride;
    float* scores = weighted + rows * space_.value_stride;
    std::array<QueryRow, cpu_prefill_rows> places{};
    std::array<VisibleKeys, cpu_prefill_rows> visible{};
    std::array<float, cpu_prefill_rows> largest{};
    std::array<float, cpu_prefill_rows> total{};
    BlockHeads keys{};
    BlockHeads values{};
    AttentionBlock block{.queries = queries,
                         .visible = visible.data(),
                         .keys = keys.data(),
                         .values = values.data(),
                         .largest = largest.data(),
                         .total = total.data(),
                         .weighted = weighted,
                         .scores = scores,
                         .rows = rows,
                         .head_size = spec_.head_size,
                         .value_size = spec_.value_size,
                         .query_stride = space_.query_stride,
                         .value_stride = space_.value_stride};
    largest.fill(std::numeric_limits<float>::lowest());
    std::fill_n(weighted, rows * space_.value_stride, 0.F);
    for (int32_t row = 0; row < rows; ++row) {
      places[row] = query_row(spec_.mask, item, length, row);
      float* scaled = queries + row * space_.query_stride;
      const float* query = dense_head(tensors_.q, places[row].offset_in(tensors_.q), spec_.head_size, scaled);
      std::transform(query, query + spec_.head_size, scaled,
                     [factor = score_factor(tensors_, item)](float x) { return x * factor; });
    }

    const KeyRange range = keys_of(spec_.mask, item, length);
    for (int32_t first = range.begin / cpu_block_keys * cpu_block_keys;
         std::max(first, range.begin) < range.end; first += cpu_block_keys) {
      const auto clip_to_block = [&](KeyRange some) {
        const int32_t begin = std::clamp(some.begin - first, 0, cpu_block_keys);
        return VisibleKeys{begin, std::clamp(some.end - first, begin, cpu_block_keys)};
      };
      block.present = clip_to_block(range);
      for (int32_t row = 0; row < rows; ++row) {
        visible[row] = clip_to_block(visible_keys(spec_.mask, item, length, places[row].position));
      }
      find_heads(item, first, block.present, scores + rows * cpu_block_keys, keys, values);
      fold(block, places.data(), first);
    }

    for (int32_t row = 0; row < rows; ++row) {
      const float* sums = weighted + row * space_.value_stride;
      if (item.parts == 1) {
        finish(item, row, sums, largest[row], total[row]);
      } else {
        float* after = std::copy_n(sums, spec_.value_size, partial_row(item.partial_of(row)));
        after[0] = largest[row];
        after[1] = total[row];
      }
    }
  }

  // Merges the parts of a split tile in order, and writes the output. `item` is the first part.
  void join(const AttentionItem& item) const {
    const int32_t size = spec_.value_size;
    for (int32_t row = 0; row < item.rows; ++row) {
      const auto part = [&](int32_t index) { return partial_row(item.partial_of(row) + index * item.rows); };
      float* sums = part(0);
      float largest = sums[size];
      for (int32_t index = 1; index < item.parts; ++index) largest = std::max(largest, part(index)[size]);
      float total = 0;
      for (int32_t index = 0; index < item.parts; ++index) {
        const float* partial = part(index);
        const float weight = std::exp(partial[size] - largest);
        total += weight * partial[size + 1];
        for (int32_t i = 0; i < size; ++i) sums[i] = (index == 0 ? 0 : sums[i]) + weight * partial[i];
      }
      finish(item, row, sums, largest, total);
    }
  }

 private:
  using BlockHeads = std::array<const float*, cpu_block_keys>;

  float* partial_row(int64_t index) const {
    return workspace_ + cpu_.pool->threads() * space_.thread_floats + index * space_.partial_row_floats;
  }

  // Points `keys` and `values` at the heads of the block that starts at key `first`.
  void find_heads(const AttentionItem& item, int32_t first, VisibleKeys present, float* scratch,
                  BlockHeads& keys, BlockHeads& values) const {
    const KvCache& cache = tensors_.cache;
    const int64_t room = space_.query_stride + space_.value_stride;
    // Look up a page at a time: a lookup for each key would slow decoding by a quarter.
    for (int32_t begin = present.begin, end = 0; begin < present.end; begin = end) {
      const CacheSlot slot = paging_.slot(cache, item.place, first + begin);
      end = static_cast<int32_t>(std::min<int64_t>(present.end, begin + cache.k.shape[1] - slot.token));
      const auto find = [&](const TensorView& tensor, int64_t size, float* widened, BlockHeads& heads) {
        int64_t offset = tensor.offset(slot.page, slot.token, item.kv_head);
        const int64_t step = tensor.strides[1];
        if (!slot.exists()) {
          std::fill_n(widened + begin * room, size, 0.F);
          std::fill(heads.begin() + begin, heads.begin() + end, widened + begin * room);
        } else if (has_dense_floats(tensor)) {
          for (int32_t i = begin; i < end; ++i, offset += step) heads[i] = &element<float>(tensor, offset);
        } else {
          for (int32_t i = begin; i < end; ++i, offset += step) {
            heads[i] = dense_head(tensor, offset, size, widened + i * room);
          }
        }
      };
      find(cache.k, spec_.head_size, scratch, keys);
      find(cache.v, spec_.value_size, scratch + space_.query_stride, values);
    }
    for (BlockHeads* heads : {&keys, &values}) {
      std::fill_n(heads->begin(), present.begin, (*heads)[present.begin]);
      std::fill(heads->begin() + present.end, heads->end(), (*heads)[present.begin]);
    }
  }

  // Adds one block of keys to the rows' online softmax.
  void fold(const AttentionBlock& block, const QueryRow* places, int32_t first) const {
    const auto change_visible = [&](int64_t row, const auto& change) {
      float* scores = block.scores + row * cpu_block_keys;
      for (int32_t i = block.visible[row].begin; i < block.visible[row].end; ++i) {
        scores[i] = change(first + i, scores[i]);
      }
    };
    cpu_.instructions->score_keys(block);
    for (int64_t row = 0; adjusts_scores(tensors_) && row < block.rows; ++row) {
      change_visible(
          row, [&](int32_t key, float score) { return adjusted_score(tensors_, places[row], key, score); });
    }
    cpu_.instructions->weigh_scores(block);
    for (int64_t row = 0; tensors_.dropout.probability > 0 && row < block.rows; ++row) {
      const RowRandom random(tensors_.dropout, places[row]);
      change_visible(row, [&](int32_t key, float weight) {
        return after_dropout(tensors_.dropout, random(key), weight);
      });
    }
    cpu_.instructions->add_values(block);
  }

  void finish(const AttentionItem& item, int32_t row, const float* sums, float largest, float total) const {
    const QueryRow place = query_row(spec_.mask, item, 0, row);
    const TensorView& out = tensors_.out;
    const int64_t offset = place.offset_in(out);
    const float factor = total == 0 ? 0 : result_factor(tensors_, item) / total;
    if (has_dense_floats(out)) {
      std::transform(sums, sums + spec_.value_size, &element<float>(out, offset),
                     [factor](float x) { return x * factor; });
    } else {
      for (int32_t i = 0; i < spec_.value_size; ++i)
        store_element(out, offset + i * out.strides[3], sums[i] * factor);
    }
    if (tensors_.lse.present())
      element<float>(tensors_.lse, place.offset_in(tensors_.lse)) = largest + std::log(total);
  }

  const AttentionSpec& spec_;
  const AttentionTensors& tensors_;
  const CpuContext& cpu_;
  Paging paging_;
  AttentionSpace space_;
  float* workspace_;
};

}  // namespace

AttentionTiling cpu_attention_tiling(const AttentionOptions& options, const CpuContext& cpu) {
  // There are more workers than threads, so that other threads can take over the work of one that lags.
  return {.block_keys = cpu_block_keys,
          .decode_rows = cpu_decode_rows,
          .decode_workers = 2 * cpu.pool->threads(),
          .prefill_rows = cpu_prefill_rows,
          .prefill_workers = 4 * cpu.pool->threads(),
          .order = options.fixed_order ? AttentionOrder::whole : AttentionOrder::free,
          .splits = options.fixed_order ? 0 : options.splits};
}

int64_t cpu_attention_workspace(const AttentionSpec& spec, const AttentionLayout& layout,
                                const CpuContext& cpu) {
  const AttentionSpace space(spec);
  return (cpu.pool->threads() * space.thread_floats + layout.partial_rows() * space.partial_row_floats) *
         int64_t{sizeof(float)};
}

void attend_on_cpu(const AttentionSpec& spec, const AttentionTiling& tiling, const AttentionTensors& tensors,
                   const AttentionLaunch& launch, const CpuContext& cpu) {
  const CpuTiles tiles(spec, tensors, launch.workspace, cpu);
  const AttentionWork work = launch.layout.view(launch.plan);
  const int64_t workers =
      tiling.decode_workers + (launch.layout.capacity().decode_only ? 0 : tiling.prefill_workers);
  cpu.pool->run(workers, [&](int64_t task, int thread) {
    // The prefill workers take longer, so they start first.
    const int32_t* offsets = work.offsets + (task + tiling.decode_workers) % workers;
    for (int32_t index = offsets[0]; index < offsets[1]; ++index) tiles.attend(work.items[index], thread);
  });
  for (const AttentionItem& item : std::span(work.items, work.offsets[workers])) {
    if (item.parts > 1 && item.part == 0) tiles.join(item);
  }
}

}  // namespace infer_dist::kernels
