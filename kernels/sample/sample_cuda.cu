#include "kernels/cuda/binders.h"
#include "kernels/sample/logits_rules.h"
#include "kernels/sample/row_cuda.cuh"
#include "kernels/sample/sharded_row.h"

namespace infer_dist {
namespace {

// The first two inputs of the ops that read logits.
struct LogitInputs {
  Rows<float> logits;
  const int32_t* positions;
  int32_t first_token;
  int32_t tokens;

  LogitInputs(const Binding& binding, Range held)
      : logits(binding.inputs[0]),
        positions(binding.inputs[1].as<int32_t>()),
        first_token(static_cast<int32_t>(held.begin)),
        tokens(static_cast<int32_t>(held.size())) {}

  __device__ CudaLogitRow row() const { return {logits[blockIdx.x], first_token, tokens}; }
};

// Few rows are cut finest, to use more of the GPU. Many are cut too, so that those in progress fit the L2
// cache.
LaunchShape over_logit_rows(const CudaContext& context, const Launch& launch, int32_t tokens) {
  constexpr int slice_of_few = 4096;
  constexpr int slice_of_many = 32768;
  const int rows = launch.bucket.logit_rows;
  const auto is_worth_halving = [&](int blocks) {
    const bool few = !context.options.fixed_order && rows * blocks <= context.multiprocessors / 2;
    return tokens > blocks * (few ? slice_of_few : slice_of_many);
  };
  int blocks = 1;
  while (context.is_hopper && blocks < max_blocks_per_row && is_worth_halving(blocks)) blocks *= 2;
  return {.blocks = dim3(rows, blocks), .threads = sample_threads, .cluster = dim3(1, blocks)};
}

// False in the blocks of a row that is not sampled.
__device__ bool begin_row(const StepView& step) {
  wait_for_row_blocks();
  pdl_trigger_and_wait();
  return static_cast<int32_t>(blockIdx.x) < step.counts->sampled_rows;
}

__global__ void __launch_bounds__(sample_threads, 2)
    sample_kernel(StepView step, LogitInputs inputs, bool every_row, Slot* slots, RowResult* results) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  if (!every_row && settling_exchange(request) != Exchange::logits) return;
  CudaLogitRow row = inputs.row();
  sample_whole_row(row, inputs.positions[request.token_index], {request, slots, results[blockIdx.x]});
}

__global__ void __launch_bounds__(sample_threads, 2)
    propose_tokens_kernel(StepView step, LogitInputs inputs, Proposal* proposals) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  CudaLogitRow shard = inputs.row();
  propose_tokens(shard, request, inputs.positions[request.token_index], proposals[blockIdx.x]);
}

__global__ void __launch_bounds__(sample_threads, 2)
    choose_tokens_kernel(StepView step, LogitInputs inputs, PerRank<Proposal> proposals, Slot* slots,
                         RowResult* results, Tally* tallies) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  CudaLogitRow shard = inputs.row();
  choose_token(shard, proposals.row(blockIdx.x), inputs.positions[request.token_index],
               {request, slots, results[blockIdx.x]}, tallies[blockIdx.x]);
}

// Every thread reads the drawn token before the row's first barrier, and the result is written after it.
__global__ void __launch_bounds__(sample_threads, 2)
    rescore_kernel(StepView step, Rows<float> logits, int32_t vocabulary, RowResult* results) {
  if (!begin_row(step)) return;
  const StepRow request = step.rows[blockIdx.x];
  if (!needs_rescoring(request, step.logits_processing->rows()[blockIdx.x])) return;
  CudaLogitRow row(logits[blockIdx.x], 0, vocabulary);
  rescore_row(row, request, results[blockIdx.x]);
}

__global__ void choose_in_nucleus_kernel(StepView step, PerRank<Tally> tallies, Slot* slots,
                                         RowResult* results) {
  pdl_trigger_and_wait();
  const auto index = static_cast<int32_t>(blockIdx.x * warp_size + threadIdx.x);
  if (index < step.counts->sampled_rows)
    choose_in_nucleus(tallies.row(index), {step.rows[index], slots, results[index]});
}

}  // namespace

Kernel bind_cuda(const op::Sample& sample, const Binding& binding, const CudaContext& context) {
  return [context, inputs = LogitInputs(binding, {0, sample.vocabulary}), in = binding.inputs,
          results = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, sample_kernel, over_logit_rows(context, launch, inputs.tokens), launch.step,
                  inputs, in.size() == 3, in[2].as<Slot>(), results.as<RowResult>());
  };
}

Kernel bind_cuda(const op::Rescore& rescore, const Binding& binding, const CudaContext& context) {
  return [context, vocabulary = rescore.vocabulary, logits = binding.inputs[0],
          results = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, rescore_kernel, over_logit_rows(context, launch, vocabulary), launch.step,
                  Rows<float>(logits), vocabulary, results.as<RowResult>());
  };
}

Kernel bind_cuda(const op::ProposeTokens& propose, const Binding& binding, const CudaContext& context) {
  return [context, inputs = LogitInputs(binding, propose.tokens),
          proposals = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, propose_tokens_kernel, over_logit_rows(context, launch, inputs.tokens),
                  launch.step, inputs, proposals.as<Proposal>());
  };
}

Kernel bind_cuda(const op::ChooseTokens& choose, const Binding& binding, const CudaContext& context) {
  return [context, inputs = LogitInputs(binding, choose.tokens), in = binding.inputs,
          out = binding.outputs](const Launch& launch) {
    launch_kernel(context, choose_tokens_kernel, over_logit_rows(context, launch, inputs.tokens), launch.step,
                  inputs, per_rank<Proposal>(in[3], launch), in[2].as<Slot>(), out[0].as<RowResult>(),
                  out[1].as<Tally>());
  };
}

Kernel bind_cuda(const op::ChooseInNucleus&, const Binding& binding, const CudaContext& context) {
  return [context, in = binding.inputs, results = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, choose_in_nucleus_kernel,
                  {dim3(ceil_div(launch.bucket.logit_rows, warp_size)), warp_size}, launch.step,
                  per_rank<Tally>(in[0], launch), in[1].as<Slot>(), results.as<RowResult>());
  };
}

}  // namespace infer_dist
