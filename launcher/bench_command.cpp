#include <algorithm>
#include <numeric>
#include <random>

#include "dist/agreement.h"
#include "launcher/commands.h"
#include "launcher/profile_table.h"
#include "launcher/user_streams.h"
#include "runtime/bootstrap.h"
#include "runtime/log.h"
#include "runtime/runtime.h"

namespace infer_dist::launcher {
namespace {

// Times are in seconds.
struct BenchTimes {
  double first_token = 0;
  double total = 0;
  // The decode phase, which begins once every prompt has its first token.
  double decode = 0;
  int64_t decode_tokens = 0;
  int64_t decode_steps = 0;
  int64_t tokens = 0;
  int64_t cached_tokens = 0;
};

BenchTimes time_prompts(engine::Generator& generator, const Options& options, SamplingParams sampling) {
  const engine::GeneratorLimits limits = generator.limits();
  std::mt19937_64 random(sampling.seed);
  const auto random_token = [&] { return static_cast<int32_t>(random() % limits.vocabulary_size); };
  std::vector<int32_t> prompt(options.input_len);
  const auto own_part = std::generate_n(prompt.begin(), options.shared_prefix_len, random_token);
  std::vector<bool> started(options.num_prompts);
  int32_t added = 0;
  int32_t unstarted = options.num_prompts;
  BenchTimes times;
  double last_start = 0;

  const auto begun = std::chrono::steady_clock::now();
  while (added < options.num_prompts || !generator.idle()) {
    for (; added < options.num_prompts && generator.wants_more(); ++added) {
      sampling.seed = random();
      std::generate(own_part, prompt.end(), random_token);
      generator.submit(added, {prompt, options.output_len, sampling});
    }
    const bool decoding = unstarted == 0;
    times.decode_steps += decoding ? 1 : 0;
    for (const engine::SequenceUpdate& update : generator.poll()) {
      if (update.finish == engine::FinishReason::non_finite_logits)
        throw Error("the model gave logits that are not finite");
      if (times.tokens == 0) times.first_token = runtime::seconds_since(begun);
      times.tokens += std::ssize(update.tokens);
      times.cached_tokens += update.cached_tokens;
      times.decode_tokens += decoding ? std::ssize(update.tokens) : 0;
      if (!started[update.id] && --unstarted == 0) last_start = runtime::seconds_since(begun);
      started[update.id] = true;
    }
  }
  times.total = runtime::seconds_since(begun);
  times.decode = times.total - last_start;
  return times;
}

// The JSON fields about the decode phase. `step_bytes` has the bytes that each of this rank's steps had to
// read, and ends with the decode steps. With replicas it is empty, since `decode_steps` counts calls of
// `poll`, which then do not match this rank's steps.
std::string decode_fields(const BenchTimes& times, std::span<const int64_t> step_bytes) {
  const auto steps = step_bytes.last(step_bytes.empty() ? 0 : times.decode_steps);
  const auto bytes = static_cast<double>(std::reduce(steps.begin(), steps.end()));
  const auto number = [&](double value, int decimals) {
    return times.decode_tokens > 0 && value > 0 ? fmt::format("{:.{}f}", value, decimals) : "null";
  };
  return fmt::format(
      R"("decode_tokens_per_second": {}, "decode_step_bytes": {}, "decode_gigabytes_per_second": {}, )"
      R"("decode_steps_per_second": {})",
      number(static_cast<double>(times.decode_tokens) / times.decode, 1),
      number(bytes / static_cast<double>(times.decode_steps), 0), number(bytes / times.decode / 1e9, 2),
      number(static_cast<double>(steps.size()) / times.decode, 1));
}

}  // namespace

int run_bench(const dist::World& world, const Options& options) {
  runtime::RuntimeConfig config = options.config;
  config.model.skip_tokenizer = true;
  std::FILE* const results = reserve_standard_output(config.dump_graph);
  SamplingParams sampling;
  dist::run_together(world.ranks(), [&] {
    frontend::DefaultFlags flags = config.requests.defaults;
    flags.temperature = flags.temperature.value_or(0);
    sampling = frontend::resolve_defaults(flags, "").sampling;
  });
  runtime::Runtime runtime(config, world);
  runtime::abort_on_lone_failure(world, [&] {
    runtime.load([&](const engine::EngineLimits& limits) {
      const int32_t length = options.input_len + options.output_len;
      if (length <= limits.context_length) return;
      throw InputError("--input-len and --output-len come to {}, but the context is {}", length,
                       limits.context_length);
    });
    runtime::Rank& rank = runtime.rank();
    const engine::ReadFloor floor(rank.plan().graph());
    std::vector<int64_t> step_bytes;
    engine::TypicalSteps typical_steps(rank.limits());
    rank.executor().watch([&](const engine::Step& step) {
      step_bytes.push_back(floor.bytes(step));
      if (options.profile) typical_steps.add(step);
    });
    BenchTimes times;
    const engine::EngineCounts counts =
        runtime.drive([&] { times = time_prompts(runtime, options, sampling); });
    if (rank.layout().replicas > 1) step_bytes.clear();
    dist::run_on_first(world.ranks(), [&] {
      print_result(
          fmt::format(
              R"({{"num_prompts": {}, "input_len": {}, "output_len": {}, "seconds": {:.4f}, "first_token_seconds": {:.4f}, )"
              R"("output_tokens_per_second": {:.1f}, {}, "steps": {}, "replayed_steps": {}, )"
              R"("preemptions": {}, "shared_prefix_len": {}, "cached_tokens": {}, )"
              R"("verifications": {}, "drafts": {}, "accepted_drafts": {}}})"
              "\n",
              options.num_prompts, options.input_len, options.output_len, times.total, times.first_token,
              static_cast<double>(times.tokens) / times.total, decode_fields(times, step_bytes), counts.steps,
              counts.replayed_steps, counts.preemptions, options.shared_prefix_len, times.cached_tokens,
              counts.drafts.verifications, counts.drafts.drafted, counts.drafts.accepted),
          results);
    });
    rank.executor().watch({});
    for (const engine::TypicalStep& typical : typical_steps.choose()) {
      const engine::StepProfile profile = rank.profile(typical.step);
      if (runtime.is_first()) runtime::say(profile_table(typical, profile));
    }
  });
  return exit_code::complete;
}

}  // namespace infer_dist::launcher
