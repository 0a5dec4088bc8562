#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "infer_dist/attention_spec.h"
#include "infer_dist/attention_tensors.h"

// The attention library; docs/attention.md is its reference. What is wrong with an argument is a
// std::runtime_error that names it, thrown before anything is launched or changed. A stream is a
// cudaStream_t, and is ignored on the CPU.

namespace infer_dist {

struct AttentionDevice {
  bool is_gpu = false;
  int32_t ordinal = 0;
  int32_t threads = 0;  // of the CPU; 0 is one for each core

  static constexpr AttentionDevice cpu(int32_t threads = 0) { return {.threads = threads}; }
  static constexpr AttentionDevice gpu(int32_t ordinal = 0) { return {.is_gpu = true, .ordinal = ordinal}; }
};

// A step, all on the host. A paged cache has its page indices here, in one of two forms, where they are
// checked; or on the device, in KvCache::page_table, where they are not. A sequence's cache_index picks its
// row in both forms. Entries past its last key are not read, and those that have left its window may be
// negative.
struct AttentionBatch {
  std::span<const AttentionSequence> sequences;
  TensorView page_table;  // int32 [rows, pages of a row]
  // CSR: row r is page_indices[page_offsets[r] : page_offsets[r + 1]].
  std::span<const int32_t> page_offsets;
  std::span<const int32_t> page_indices;
};

// Sequence i has entry i of the queries, and entry or page row i of the cache.
std::vector<AttentionSequence> equal_sequences(int32_t count, int32_t queries, int32_t keys);

// The queries lie end to end in entry 0. Sequence i has entry or page row i of the cache; with `packed_keys`,
// the keys too lie end to end in entry 0.
std::vector<AttentionSequence> packed_sequences(std::span<const int32_t> queries,
                                                std::span<const int32_t> keys, bool packed_keys = false);

// Attention for all layers that share a spec: `plan` once a step, then `append` and `run` once a layer.
// An object holds one plan and one workspace, so its calls and replays must not overlap, on the host or on
// the device, and it must outlive the graphs that captured it. It leaves the thread's current GPU as it was.
class Attention {
 public:
  // In `spec`, a value_size of 0 is head_size and a group of 0 is query_heads / kv_heads.
  Attention(const AttentionSpec& spec, const AttentionOptions& options, const AttentionDevice& device);
  Attention(Attention&&) noexcept;
  Attention& operator=(Attention&&) noexcept;
  ~Attention();

  // With its defaults filled in.
  const AttentionSpec& spec() const;

  // Later plans leave room for this much, and for `pages` page indices in all. The room grows by itself until
  // a launch is captured; from then on it is fixed, and a plan that exceeds it is refused.
  void reserve(const AttentionCapacity& capacity, int64_t pages = 0);

  // Copies what it needs of `batch`. It cannot be captured, but graphs that were captured before replay the
  // new plan, which therefore has to fit their tensors.
  void plan(const AttentionBatch& batch, void* stream = nullptr);

  // These neither allocate nor wait on a GPU, and can be captured.
  void run(const AttentionTensors& tensors, void* stream = nullptr);
  void append(const AppendTensors& tensors, void* stream = nullptr);

  // Which kernel `run` would take: "cpu", "hopper", "mma_sync", "general" or "cudnn".
  const char* kernel_name(const AttentionTensors& tensors) const;

  // What each block did in the last run, as JSON that Perfetto opens. It waits for the GPU, and needs a build
  // with INFER_DIST_ATTENTION_TRACE.
  std::string trace();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Joins attention over disjoint sets of keys. On a GPU it can be captured.
void merge(const MergeTensors& tensors, const AttentionDevice& device, void* stream = nullptr);

}  // namespace infer_dist
