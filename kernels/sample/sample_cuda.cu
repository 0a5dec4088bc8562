#include "kernels/sample/logits_rules.h"
#include "kernels/sample/row_cuda.cuh"
#include "kernels/sample/sample.h"
#include "kernels/sample/sharded_row.h"

namespace infer_dist::kernels {
namespace {

// The step's inputs that say what to do with each logit row.
struct StepRequests {
  const StepCounts* counts;
  const StepRow* rows;
};

template <typename Kind>
StepRequests requests_of(const Args<Kind>& args) {
  return {static_cast<const StepCounts*>(args.in.counts.data),
          static_cast<const StepRow*>(args.in.rows.data)};
}

// What the ops that draw tokens read. The first columns of the logits are those of the tokens `held`.
struct LogitInputs {
  Rows<float> logits;
  const int32_t* positions;
  int32_t first_token;
  int32_t tokens;

  LogitInputs(const MatrixView& logit_rows, const MatrixView& token_positions, Range held)
      : logits(logit_rows),
        positions(token_positions.as<int32_t>()),
        first_token(static_cast<int32_t>(held.begin)),
        tokens(static_cast<int32_t>(held.size())) {}

  __device__ CudaLogitRow row() const { return {logits[blockIdx.x], first_token, tokens}; }
};

// On Hopper, a cluster of blocks shares each row. Few rows are split finely, to use more of the GPU. Many
// rows are split too, so that the rows in progress fit in the L2 cache.
LaunchShape over_logit_rows(const CudaContext& context, int64_t rows, int32_t tokens) {
  constexpr int slice_of_few = 4096;
  constexpr int slice_of_many = 32768;
  const auto is_worth_halving = [&](int blocks) {
    const bool few = !context.options.fixed_order && rows * blocks <= context.multiprocessors / 2;
    return tokens > blocks * (few ? slice_of_few : slice_of_many);
  };
  int blocks = 1;
  while (context.is_hopper && blocks < max_blocks_per_row && is_worth_halving(blocks)) blocks *= 2;
  return {.blocks = dim3(rows, blocks), .threads = sample_threads, .cluster = dim3(1, blocks)};
}

// Waits until the cluster's blocks have started, and does the PDL wait. Returns false in the blocks of a row
// that is not sampled.
__device__ bool begin_row(const StepRequests& step) {
  wait_for_row_blocks();
  pdl_trigger_and_wait();
  return static_cast<int32_t>(blockIdx.x) < step.counts->sampled_rows;
}

__global__ void __launch_bounds__(sample_threads, 2)
    sample_kernel(StepRequests step, LogitInputs inputs, bool every_row, Slot* slots, RowResult* results) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  if (!every_row && settling_exchange(request) != Exchange::logits) return;
  CudaLogitRow row = inputs.row();
  sample_whole_row(row, inputs.positions[request.token_index], {request, slots, results[blockIdx.x]});
}

__global__ void __launch_bounds__(sample_threads, 2)
    propose_tokens_kernel(StepRequests step, LogitInputs inputs, Proposal* proposals) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  CudaLogitRow shard = inputs.row();
  propose_tokens(shard, request, inputs.positions[request.token_index], proposals[blockIdx.x]);
}

__global__ void __launch_bounds__(sample_threads, 2)
    choose_tokens_kernel(StepRequests step, LogitInputs inputs, PerRank<Proposal> proposals, Slot* slots,
                         RowResult* results, Tally* tallies) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  CudaLogitRow shard = inputs.row();
  choose_token(shard, proposals.row(blockIdx.x), inputs.positions[request.token_index],
               {request, slots, results[blockIdx.x]}, tallies[blockIdx.x]);
}

// `results` is both read and written, without a race: every thread reads the drawn token before the row's
// first barrier, and the leader writes only after that barrier.
__global__ void __launch_bounds__(sample_threads, 2)
    rescore_kernel(StepRequests step, const LogitsProcessingHeader* processing, Rows<float> logits,
                   int32_t vocabulary, RowResult* results) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  if (!needs_rescoring(request, processing->rows()[blockIdx.x])) return;
  CudaLogitRow row(logits[blockIdx.x], 0, vocabulary);
  rescore_row(row, request, results[blockIdx.x]);
}

__global__ void choose_in_nucleus_kernel(StepRequests step, PerRank<Tally> tallies, Slot* slots,
                                         RowResult* results) {
  pdl_trigger_and_wait();
  const auto index = static_cast<int32_t>(blockIdx.x * warp_size + threadIdx.x);
  if (index < step.counts->sampled_rows)
    choose_in_nucleus(tallies.row(index), {step.rows[index], slots, results[index]});
}

}  // namespace

void sample_cuda(const CudaContext& context, const Args<op::Sample>& args) {
  const auto& in = args.in;
  const LogitInputs inputs(in.logits, in.positions, {0, args.op.vocabulary});
  launch_kernel(context, sample_kernel, over_logit_rows(context, in.logits.rows, inputs.tokens),
                requests_of(args), inputs, !in.results, in.slots.as<Slot>(),
                args.out.results.as<RowResult>());
}

void rescore_cuda(const CudaContext& context, const Args<op::Rescore>& args) {
  const auto& in = args.in;
  launch_kernel(context, rescore_kernel, over_logit_rows(context, in.logits.rows, args.op.vocabulary),
                requests_of(args), in.logits_processing.as<LogitsProcessingHeader>(), Rows<float>(in.logits),
                args.op.vocabulary, args.out.results.as<RowResult>());
}

void propose_tokens_cuda(const CudaContext& context, const Args<op::ProposeTokens>& args) {
  const auto& in = args.in;
  const LogitInputs inputs(in.logits, in.positions, args.op.tokens);
  launch_kernel(context, propose_tokens_kernel, over_logit_rows(context, in.logits.rows, inputs.tokens),
                requests_of(args), inputs, args.out.proposals.as<Proposal>());
}

void choose_tokens_cuda(const CudaContext& context, const Args<op::ChooseTokens>& args) {
  const auto& in = args.in;
  const LogitInputs inputs(in.logits, in.positions, args.op.tokens);
  launch_kernel(context, choose_tokens_kernel, over_logit_rows(context, in.logits.rows, inputs.tokens),
                requests_of(args), inputs, per_rank<Proposal>(in.proposals, in.logits.rows),
                in.slots.as<Slot>(), args.out.results.as<RowResult>(), args.out.tallies.as<Tally>());
}

void choose_in_nucleus_cuda(const CudaContext& context, const Args<op::ChooseInNucleus>& args) {
  const MatrixView& results = args.out.results;
  launch_kernel(context, choose_in_nucleus_kernel, {dim3(ceil_div(results.rows, warp_size)), warp_size},
                requests_of(args), per_rank<Tally>(args.in.tallies, results.rows), args.in.slots.as<Slot>(),
                results.as<RowResult>());
}

}  // namespace infer_dist::kernels
