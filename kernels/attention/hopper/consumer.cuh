#pragma once

#include "kernels/attention/hopper/epilogue.cuh"
#include "kernels/attention/tuned/item_clock.cuh"

namespace infer_dist::kernels {

// A consumer warpgroup of the Hopper kernel, for 64 query rows. Its main loop is software-pipelined: it runs
// the softmax of one block of keys while the tensor cores compute P V for the previous block. On tiles that
// use both warpgroups, the two also take turns to issue their wgmmas (ping-pong), so that one's softmax
// overlaps the other's GEMMs.
template <typename T, typename Shape>
class AttentionConsumer {
 public:
  __device__ AttentionConsumer(const TunedArguments& arguments, typename Shape::Storage& storage,
                               int warpgroup)
      : arguments_(arguments),
        storage_(storage),
        warpgroup_(warpgroup),
        queries_(storage.query_ring(warpgroup)),
        keys_(storage.key_ring()),
        values_(storage.value_ring(arguments.long_decodes)) {}

  __device__ void run(int32_t first, int32_t end) {
    if (warpgroup_ == 1) pingpong_arrive();
    for (int32_t index = first; index < end; ++index) {
      queries_.wait_full();
      const ItemClock clock(arguments_.times, index);
      const HopperTask& task = storage_.tasks[warpgroup_][queries_.stage()];
      if (warp_uniform(task.item.rows - task.first_row) > 0) {
        attend(task, clock);
      } else {
        skip_blocks(task.blocks);
      }
      if (task.item.parts > 1) arguments_.merge<T, ConsumerTeam>(task.item);
      clock.note(&ItemTimes::end);
      // Without this, the compiler would no longer treat the rings' state as warp-uniform.
      __syncwarp();
      // Every thread arrives, since each has read the task and the staged output from this stage.
      queries_.empty().arrive();
      queries_.advance();
    }
    if (warpgroup_ == 0) pingpong_wait();
  }

 private:
  static constexpr int block_keys = Shape::block_keys;
  using Scores = float[block_keys / 8][4];
  using Weights = uint32_t[block_keys / 16][4];
  using Output = WarpOutput<T, Shape>;

  // This warp's first row in the tile.
  static __device__ int first_row(const HopperTask& task) {
    return task.first_row + static_cast<int>(threadIdx.x / warp_size % warpgroup_warps * 16);
  }

  static __device__ void release(StageRing& ring) {
    if (elect_one()) ring.empty().arrive();
    ring.advance();
  }

  __device__ void pingpong_wait() const {
    named_barrier_sync(pingpong_barrier + warpgroup_, ConsumerTeam::threads);
  }
  __device__ void pingpong_arrive() const {
    named_barrier_arrive(pingpong_barrier + 1 - warpgroup_, ConsumerTeam::threads);
  }

  __device__ typename Shape::Queries query_rows() const {
    return storage_.queries(warpgroup_, queries_.stage());
  }

  // A warpgroup with no rows in the tile must still step through the rings, or it would lose track of their
  // phases.
  __device__ void skip_blocks(KeyRange blocks) {
    for (int32_t left = warp_uniform(blocks.end - blocks.begin); left > 0; left -= block_keys) {
      keys_.wait_full();
      release(keys_);
      values_.wait_full();
      release(values_);
    }
  }

  __device__ void issue_qk(Scores& scores) const {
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

  __device__ void issue_pv(Output& output, const Weights& weights) const {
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
            output.sums + column / 8, weights[step],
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

  // Attends to one or more blocks of keys, starting from an empty state. The rows' masks and output addresses
  // are computed while the first and last wgmmas run.
  __device__ void attend_blocks(Output& output, SoftmaxMass (&masses)[2], const HopperTask& task,
                                KeyRange blocks) {
    const bool pingpongs = warp_uniform(task.item.rows) > warpgroup_rows;
    Scores scores;
    Weights weights;
    keys_.wait_full();
    issue_qk(scores);
    WarpSoftmax softmax(arguments_, task.item, task.kv_length, first_row(task));
    output.clear_sums();
    wgmma_wait<0>();
    fence_registers(scores);
    release(keys_);
    if constexpr (Shape::is_biased)
      softmax.add_bias(scores, blocks.begin, arguments_.bias, task.item, first_row(task));
    softmax.weigh(scores, blocks.begin, arguments_);
    pack(weights, scores);
    fence_registers(output.sums);
    if (blocks.begin + block_keys < blocks.end) keys_.wait_full();

#pragma unroll 1
    for (int32_t key = blocks.begin + block_keys; key < blocks.end; key += block_keys) {
      if (pingpongs) pingpong_wait();
      issue_qk(scores);
      values_.wait_full();
      issue_pv(output, weights);
      if (pingpongs) pingpong_arrive();
      wgmma_wait<1>();
      fence_registers(scores);
      release(keys_);
      if constexpr (Shape::is_biased)
        softmax.add_bias(scores, key, arguments_.bias, task.item, first_row(task));
      softmax.weigh(scores, key, arguments_);
      fence_registers(scores);
      // Keep this branch here: without it, ptxas moves the wait for P V ahead of the softmax.
      if (key + block_keys < blocks.end) keys_.wait_full();
      wgmma_wait<0>();
      fence_registers(output.sums);
      fence_registers(weights);
      release(values_);
      pack(weights, scores);
      softmax.rescale(output.sums);
      fence_registers(output.sums);
    }

    values_.wait_full();
    fence_async_proxy();  // a sequence's last rows of V arrive by cp.async, which wgmma sees only after this
    issue_pv(output, weights);
    masses[0] = softmax.take(0);
    masses[1] = softmax.take(1);
    output.find_destination(arguments_, task.item, first_row(task));
    wgmma_wait<0>();
    fence_registers(output.sums);
    fence_registers(weights);
    release(values_);
  }

  __device__ void attend(const HopperTask& task, const ItemClock& clock) {
    const AttentionItem& item = task.item;
    const bool has_rows = warp_uniform(item.rows - first_row(task)) > 0;
    const KeyRange blocks{warp_uniform(task.blocks.begin), warp_uniform(task.blocks.end)};
    Output output;
    if (blocks.begin < blocks.end) {
#pragma unroll 1
      for (int32_t begin = blocks.begin;;) {
        const int32_t end = arguments_.segments ? min(segment_end(begin), blocks.end) : blocks.end;
        SoftmaxMass masses[2];
        attend_blocks(output, masses, task, {begin, end});
        if (begin == blocks.begin) {
          output.totals[0] = masses[0];
          output.totals[1] = masses[1];
        } else if (has_rows) {
          output.merge_spilled(arguments_, masses);
        }
        if (end == blocks.end) break;
        if (has_rows) output.spill(arguments_);
        begin = end;
      }
    } else {
      output.clear_sums();
      output.find_destination(arguments_, item, first_row(task));
    }
    clock.note(&ItemTimes::attended);

    if (item.parts > 1) return output.store_partial(arguments_, item, first_row(task));
    // The output is staged over Q, so wait until no wgmma reads Q any more.
    named_barrier_sync(warpgroup_barrier + warpgroup_, warpgroup_size);
    if (has_rows) output.store_output(arguments_, item, first_row(task), query_rows());
  }

  const TunedArguments& arguments_;
  typename Shape::Storage& storage_;
  int warpgroup_;
  StageRing queries_;
  StageRing keys_;
  StageRing values_;
};

}  // namespace infer_dist::kernels
