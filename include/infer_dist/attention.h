#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "infer_dist/attention_spec.h"
#include "infer_dist/attention_tensors.h"

// The attention library; docs/attention.md is its reference. A bad argument throws a std::runtime_error that
// names it, before anything is launched or changed. A `stream` is a cudaStream_t, and is ignored on the CPU.

namespace infer_dist {

struct AttentionDevice {
  bool is_gpu = false;
  int32_t ordinal = 0;
  int32_t threads = 0;  // CPU threads; 0 means one for each core

  static constexpr AttentionDevice cpu(int32_t threads = 0) { return {.threads = threads}; }
  static constexpr AttentionDevice gpu(int32_t ordinal = 0) { return {.is_gpu = true, .ordinal = ordinal}; }
};

// The sequences of one step, in host memory.
//
// For a paged cache, give the page indices either here, as a table or as CSR, or on the device in
// KvCache::page_table. Only indices given here are validated. A sequence's cache_index selects its row of
// indices. Entries past the sequence's last key are not read, and entries of pages that have left its sliding
// window may be negative.
struct AttentionBatch {
  std::span<const AttentionSequence> sequences;
  TensorView page_table;  // int32 [rows, pages per row]
  // CSR: row r is page_indices[page_offsets[r] : page_offsets[r + 1]].
  std::span<const int32_t> page_offsets;
  std::span<const int32_t> page_indices;
};

// A batch of equal lengths. Sequence i uses batch entry i of the queries, and batch entry or page table row i
// of the cache.
std::vector<AttentionSequence> equal_sequences(int32_t count, int32_t queries, int32_t keys);

// A packed (variable-length) batch: the queries are concatenated in batch entry 0. Sequence i uses batch
// entry or page table row i of the cache. With `packed_keys`, the keys are concatenated in entry 0 too.
std::vector<AttentionSequence> packed_sequences(std::span<const int32_t> queries,
                                                std::span<const int32_t> keys, bool packed_keys = false);

// Attention for all layers that share a spec. Call `plan` once per step, then `append` and `run` once per
// layer.
//
// An object holds one plan and one workspace, so its calls and graph replays must not overlap, on the host or
// on the device. It must outlive the CUDA Graphs that captured it. Calls leave the thread's current GPU
// unchanged.
class Attention {
 public:
  // In `spec`, a value_size of 0 means head_size, and a group of 0 means query_heads / kv_heads.
  Attention(const AttentionSpec& spec, const AttentionOptions& options, const AttentionDevice& device);
  Attention(Attention&&) noexcept;
  Attention& operator=(Attention&&) noexcept;
  ~Attention();

  // The spec, with its defaults filled in.
  const AttentionSpec& spec() const;

  // Reserves memory for plans up to `capacity`, with `pages` page indices in total. The memory grows as
  // needed until a launch is captured. After that it is fixed, and `plan` refuses a step that exceeds it.
  void reserve(const AttentionCapacity& capacity, int64_t pages = 0);

  // Schedules a step's work, and copies what it needs from `batch`. It cannot be captured. Graphs that were
  // captured earlier replay the new plan, which must therefore fit their tensors.
  void plan(const AttentionBatch& batch, void* stream = nullptr);

  // `run` computes attention, and `append` writes new keys and values to the cache. On a GPU they neither
  // allocate nor synchronise, so they can be captured.
  void run(const AttentionTensors& tensors, void* stream = nullptr);
  void append(const AppendTensors& tensors, void* stream = nullptr);

  // Which kernel `run` would take: "cpu", "hopper", "mma_sync", "general" or "cudnn".
  const char* kernel_name(const AttentionTensors& tensors) const;

  // A timeline of each thread block in the last run, as JSON for Perfetto. It waits for the GPU, and needs a
  // build with INFER_DIST_ATTENTION_TRACE.
  std::string trace();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Merges attention results over disjoint sets of keys, by their log-sum-exps. On a GPU it can be captured.
void merge(const MergeTensors& tensors, const AttentionDevice& device, void* stream = nullptr);

}  // namespace infer_dist
