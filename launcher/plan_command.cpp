#include <algorithm>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "engine/plan/layout_memory.h"
#include "frontend/job/input_stats.h"
#include "kernels/backends/cuda_target.h"
#include "launcher/commands.h"
#include "launcher/shell_words.h"
#include "launcher/user_streams.h"
#include "runtime/log.h"
#include "runtime/model_text.h"
#include "runtime/plan_settings.h"

namespace infer_dist::launcher {
namespace {

constexpr int64_t gibibyte = int64_t{1} << 30;
// The driver and a CUDA context take this much of the memory that nvidia-smi shows, as measured on an H100.
constexpr int64_t driver_bytes = gibibyte;
// NCCL's buffers. This is a guess, since their size depends on the links between the GPUs.
constexpr int64_t nccl_bytes = gibibyte / 2;
// A batch of this many sequences amortises reading the weights.
constexpr int32_t worthwhile_sequences = 128;
// A typical sequence's tokens, when there is no input to measure.
constexpr int64_t assumed_length = 2048;

// The command line that runs the planned job: the flags of `plan` without its own, and the layout.
std::string planned_command(const Options& options, const dist::Layout& layout) {
  std::vector<std::string> flags = options.flags;
  std::erase_if(flags, [](const std::string& flag) {
    return flag.starts_with("--gpus=") || flag.starts_with("--gpus-per-node=") ||
           flag.starts_with("--gpu-memory=");
  });
  if (options.inputs.empty()) flags.emplace_back("--input=requests.jsonl");
  if (options.output.empty()) flags.emplace_back("--output=results.jsonl");
  return fmt::format("mpirun -np {} infer_dist {} {}", layout.ranks(), engine::flags_of(layout),
                     shell_command(flags));
}

std::string describe_input(const frontend::InputStats& survey) {
  const frontend::JobCounts& counts = survey.counts;
  std::string text =
      fmt::format("input: {} with {}; {} prompt tokens, {} in the longest; up to {} output tokens\n",
                  runtime::count_of(counts.requests, "request"), runtime::count_of(survey.samples, "sample"),
                  counts.prompt_tokens, survey.longest_prompt, survey.max_output_tokens);
  if (survey.chats > 0) {
    text += fmt::format("  {}, {} with special tokens inside content\n",
                        runtime::count_of(survey.chats, "chat"), survey.chats_with_special_content);
  }
  for (const auto& [code, count] : counts.errors)
    text += fmt::format("  {} would fail with {}\n", runtime::count_of(count, "request"), code);
  for (const std::string& remark : survey.remarks) text += "  " + remark + "\n";
  return text + "\n";
}

std::string describe_layouts(std::span<const engine::LayoutMemory> layouts,
                             const engine::LayoutMemory& chosen) {
  constexpr auto row = "{} {:<22}{:>12}{:>13}{:>12}{:>12}{:>10}\n";
  std::string text =
      fmt::format(row, ' ', "layout", "weights", "activations", "KV cache", "KV tokens", "context");
  for (const engine::LayoutMemory& memory : layouts) {
    if (memory.cache_tokens == 0) continue;
    text += fmt::format(row, &memory == &chosen ? '*' : ' ', engine::flags_of(memory.layout),
                        format_bytes(memory.weight_bytes), format_bytes(memory.activation_bytes),
                        format_bytes(memory.cache_bytes), memory.cache_tokens, memory.context_length);
  }
  return text + "Bytes are those of the fullest rank, and tokens those of a replica.\n\n";
}

frontend::InputStats survey_input(const Options& options, const runtime::ModelFiles& model, int32_t context) {
  const runtime::ModelText model_text(model, options.config.requests, options.config.reproducible);
  frontend::InputOptions reading = options.reading;
  reading.output = names_standard_output(options.output) ? "" : options.output;
  reading.log = stderr;
  return frontend::collect_input_stats(options.inputs, model_text.context, {model.spec.vocabulary, context},
                                       reading);
}

int32_t exit_code_after(const frontend::InputStats& survey) {
  return survey.counts.all_failed() ? exit_code::only_errors : exit_code::complete;
}

// What `plan` does without --gpus.
int32_t preview_job(const Options& options, const runtime::ModelFiles& model) {
  const engine::PlanSettings settings = runtime::plan_settings(options.config, model.spec, true);
  const frontend::InputStats survey =
      survey_input(options, model, settings.context_length.value_or(model.spec.max_positions));
  std::string text = describe_input(survey);
  for (const std::string& preview : survey.first_prompts) text += preview + "\n";
  print_result(text + "To choose a layout, add --gpus and --gpu-memory.\n");
  return exit_code_after(survey);
}

int32_t plan_job(const Options& options, const runtime::ModelFiles& model) {
  const runtime::RuntimeConfig& config = options.config;
  const models::ModelSpec& spec = model.spec;
  const engine::PlanSettings settings = runtime::plan_settings(config, spec, true);
  const auto total = static_cast<int64_t>(*options.gpu_memory * gibibyte);
  std::vector<engine::LayoutMemory> layouts;
  for (const dist::Layout& layout : engine::layouts_of(spec, options.gpus)) {
    const int64_t free = total - driver_bytes - (layout.replicas < options.gpus ? nccl_bytes : 0);
    layouts.push_back(
        engine::size_layout(spec, &model.weights(), settings, layout, kernels::typical_cuda_target(),
                            runtime::gpu_budget(config.memory, free, total, 1), model.draft_model()));
  }
  const auto recommend = [&](const engine::CacheDemand& demand) {
    return engine::recommend_layout(layouts, demand, options.gpus_per_node);
  };
  engine::CacheDemand demand{
      .typical = std::min<int64_t>(assumed_length, settings.context_length.value_or(spec.max_positions)),
      .sequences = std::min(worthwhile_sequences, settings.max_sequences)};
  if (recommend(demand) == nullptr) {
    const engine::LayoutMemory& leanest =
        *std::ranges::min_element(layouts, {}, &engine::LayoutMemory::weight_bytes);
    throw InputError("no layout of {} works; with {}, {}", runtime::count_of(options.gpus, "GPU"),
                     engine::flags_of(leanest.layout), leanest.refusal);
  }

  frontend::InputStats survey;
  std::string text;
  if (!options.inputs.empty()) {
    survey = survey_input(
        options, model, std::ranges::max(layouts, {}, &engine::LayoutMemory::context_length).context_length);
    text = describe_input(survey);
    demand.longest = survey.longest_prompt + 1;
    demand.typical = survey.typical_length;
  }
  const engine::LayoutMemory& chosen = *recommend(demand);
  print_result(text + describe_layouts(layouts, chosen) + planned_command(options, chosen.layout) + "\n");
  return exit_code_after(survey);
}

}  // namespace

int run_plan(const dist::World& world, const Options& options) {
  const bool sizes_layouts = options.gpus > 0;
  runtime::ModelConfig wanted = options.config.model;
  wanted.skip_weights = !sizes_layouts;
  const runtime::ModelFiles model =
      runtime::open_model(world.ranks(), wanted, sizes_layouts ? options.config.speculation : std::nullopt);
  int32_t code = exit_code::complete;
  dist::run_on_first(world.ranks(),
                     [&] { code = sizes_layouts ? plan_job(options, model) : preview_job(options, model); });
  world.ranks().broadcast(&code, 1, DType::int32, 0);
  return code;
}

}  // namespace infer_dist::launcher
