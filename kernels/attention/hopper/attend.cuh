#pragma once

#include "kernels/attention/hopper/results.cuh"
#include "kernels/attention/tuned/item_clock.cuh"

namespace infer_dist {

// One attending warpgroup of the Hopper kernel. It weighs a block's scores while the tensor cores add up the
// values of the block before, and the two groups take turns to start their products.
template <typename T, typename Shape>
class AttendingGroup {
 public:
  __device__ AttendingGroup(const TunedArguments& arguments, typename Shape::Storage& storage, int group)
      : arguments_(arguments),
        storage_(storage),
        group_(group),
        queries_(storage.query_ring(group)),
        keys_(storage.key_ring()),
        values_(storage.value_ring(arguments.long_decodes)) {}

  __device__ void run(int32_t first, int32_t end) {
    if (group_ == 1) pass_turn();
    for (int32_t index = first; index < end; ++index) {
      queries_.wait_full();
      const ItemClock clock(arguments_.times, index);
      const HopperTask& task = storage_.tasks[group_][queries_.stage()];
      if (warp_uniform(task.item.rows - task.first_row) > 0) {
        attend(task, clock);
      } else {
        let_pass(task.blocks);
      }
      if (task.item.parts > 1) arguments_.merge<T, AttendingTeam>(task.item);
      clock.note(&ItemTimes::end);
      __syncwarp();               // or the compiler would no longer take the rings for the same in all lanes
      queries_.empty().arrive();  // each thread, since each has read the task and its staged output itself
      queries_.advance();
    }
    if (group_ == 0) await_turn();
  }

 private:
  static constexpr int block_keys = Shape::block_keys;
  using Scores = float[block_keys / 8][4];
  using Weights = uint32_t[block_keys / 16][4];
  using Results = WarpResults<T, Shape>;

  // Of this warp, in the tile.
  static __device__ int first_row(const HopperTask& task) {
    return task.first_row + static_cast<int>(threadIdx.x / warp_size % group_warps * 16);
  }

  static __device__ void release(StageRing& ring) {
    if (elect_one()) ring.empty().arrive();
    ring.advance();
  }

  __device__ void await_turn() const { named_barrier_sync(turn_barrier + group_, AttendingTeam::threads); }
  __device__ void pass_turn() const {
    named_barrier_arrive(turn_barrier + 1 - group_, AttendingTeam::threads);
  }

  __device__ typename Shape::Queries query_rows() const { return storage_.queries(group_, queries_.stage()); }

  // A group without rows still follows the rings, or it could take one of their phases for another.
  __device__ void let_pass(KeyRange blocks) {
    for (int32_t left = warp_uniform(blocks.end - blocks.begin); left > 0; left -= block_keys) {
      keys_.wait_full();
      release(keys_);
      values_.wait_full();
      release(values_);
    }
  }

  __device__ void start_scores(Scores& scores) const {
    const WgmmaOperand q(query_rows().base, Shape::Queries::slab_bytes);
    const WgmmaOperand k(shared_address(storage_.keys) + keys_.stage() * Shape::Keys::bytes,
                         Shape::Keys::slab_bytes);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < Shape::head_size / 16; ++step) {
      wgmma_ss<T, block_keys>(scores, q.descriptor(step / 4 * Shape::Queries::slab_bytes + step % 4 * 32),
                              k.descriptor(step / 4 * Shape::Keys::slab_bytes + step % 4 * 32), step > 0);
    }
    wgmma_commit();
  }

  __device__ void start_sums(Results& results, const Weights& weights) const {
    using Values = typename Shape::Values;
    constexpr int columns = Shape::value_size < 128 ? Shape::value_size : 128;
    const WgmmaOperand v(shared_address(storage_.values) + values_.stage() * Values::bytes,
                         Values::slab_bytes);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < block_keys / 16; ++step) {
#pragma unroll
      for (int column = 0; column < Shape::value_size; column += columns) {
        wgmma_rs<T, columns>(
            results.sums + column / 8, weights[step],
            v.descriptor(column / Values::slab_columns * Values::slab_bytes + step * 16 * Values::row_bytes));
      }
    }
    wgmma_commit();
  }

  static __device__ void pack(Weights& weights, const Scores& scores) {
#pragma unroll
    for (int step = 0; step < block_keys / 16; ++step) {
      pack_weights<T>(weights[step], scores[2 * step], scores[2 * step + 1]);
    }
    fence_registers(weights);
  }

  // Sums over one or more blocks, from nothing. Rows are looked up while the first and last products run.
  __device__ void sum_blocks(Results& results, SoftmaxMass (&masses)[2], const HopperTask& task,
                             KeyRange blocks) {
    const bool takes_turns = warp_uniform(task.item.rows) > group_rows;
    Scores scores;
    Weights weights;
    keys_.wait_full();
    start_scores(scores);
    WarpSoftmax softmax(arguments_, task.item, task.kv_length, first_row(task));
    results.clear_sums();
    wgmma_wait<0>();
    fence_registers(scores);
    release(keys_);
    softmax.weigh(scores, blocks.begin, arguments_);
    pack(weights, scores);
    fence_registers(results.sums);
    if (blocks.begin + block_keys < blocks.end) keys_.wait_full();

#pragma unroll 1
    for (int32_t key = blocks.begin + block_keys; key < blocks.end; key += block_keys) {
      if (takes_turns) await_turn();
      start_scores(scores);
      values_.wait_full();
      start_sums(results, weights);
      if (takes_turns) pass_turn();
      wgmma_wait<1>();
      fence_registers(scores);
      release(keys_);
      softmax.weigh(scores, key, arguments_);
      fence_registers(scores);
      // Without this branch between them, the assembler would wait for the sums before it weighs the scores.
      if (key + block_keys < blocks.end) keys_.wait_full();
      wgmma_wait<0>();
      fence_registers(results.sums);
      fence_registers(weights);
      release(values_);
      pack(weights, scores);
      softmax.rescale(results.sums);
      fence_registers(results.sums);
    }

    values_.wait_full();
    fence_async_proxy();  // a sequence's last values come by plain copies
    start_sums(results, weights);
    masses[0] = softmax.take(0);
    masses[1] = softmax.take(1);
    results.find_destination(arguments_, task.item, first_row(task));
    wgmma_wait<0>();
    fence_registers(results.sums);
    fence_registers(weights);
    release(values_);
  }

  __device__ void attend(const HopperTask& task, const ItemClock& clock) {
    const AttentionItem& item = task.item;
    const bool has_rows = warp_uniform(item.rows - first_row(task)) > 0;
    const KeyRange blocks{warp_uniform(task.blocks.begin), warp_uniform(task.blocks.end)};
    Results results;
    if (blocks.begin < blocks.end) {
#pragma unroll 1
      for (int32_t begin = blocks.begin;;) {
        const int32_t end = arguments_.segments ? min(segment_end(begin), blocks.end) : blocks.end;
        SoftmaxMass masses[2];
        sum_blocks(results, masses, task, {begin, end});
        if (begin == blocks.begin) {
          results.totals[0] = masses[0];
          results.totals[1] = masses[1];
        } else if (has_rows) {
          results.join_shelved(arguments_, masses);
        }
        if (end == blocks.end) break;
        if (has_rows) results.shelve(arguments_);
        begin = end;
      }
    } else {
      results.clear_sums();
      results.find_destination(arguments_, item, first_row(task));
    }
    clock.note(&ItemTimes::attended);

    if (item.parts > 1) return results.store_partial(arguments_, item, first_row(task));
    named_barrier_sync(group_barrier + group_, warpgroup_size);  // no product reads the queries any more
    if (has_rows) results.store_output(arguments_, item, first_row(task), query_rows());
  }

  const TunedArguments& arguments_;
  typename Shape::Storage& storage_;
  int group_;
  StageRing queries_;
  StageRing keys_;
  StageRing values_;
};

}  // namespace infer_dist
