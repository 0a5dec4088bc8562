#include <algorithm>
#include <cctype>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "engine/plan/layout_memory.h"
#include "frontend/job/input_stats.h"
#include "kernels/backends/cuda_target.h"
#include "launcher/commands.h"
#include "launcher/table_flags.h"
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

// Quotes `text` for a shell, if it needs that.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+./:,@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return word + "'";
}

// The command line that runs the planned job. It repeats every flag that the plan's figures depend on.
std::string planned_command(const Options& options, const dist::Layout& layout) {
  const runtime::RuntimeConfig& config = options.config;
  std::string command = fmt::format("mpirun -np {} infer_dist --model={} {}", layout.ranks(),
                                    shell_word(config.model.name), engine::flags_of(layout));
  if (config.model.random_weights) command += " --load-format dummy";
  if (config.model.quantize) command += " --quantization fp8";
  if (config.memory.float8_cache) command += " --kv-cache-dtype fp8";
  if (config.reproducible) command += " --reproducible";
  if (config.speculation) command += " --speculative-config=" + shell_word(config.speculation->text);
  if (config.model.dtype) command += fmt::format(" --dtype {}", name_of(*config.model.dtype));
  for (const auto& [flag, size] : {std::pair("--max-model-len", config.model.max_model_len),
                                   {"--max-num-seqs", config.batch.max_num_seqs},
                                   {"--max-num-batched-tokens", config.batch.max_num_batched_tokens},
                                   {"--num-gpu-blocks-override", config.memory.num_gpu_blocks_override}}) {
    if (size) command += fmt::format(" {} {}", flag, *size);
  }
  if (config.memory.gpu_memory_utilization != runtime::MemoryConfig().gpu_memory_utilization)
    command += fmt::format(" --gpu-memory-utilization {}", config.memory.gpu_memory_utilization);
  if (config.requests.defaults.max_tokens)
    command += fmt::format(" --max-tokens {}", *config.requests.defaults.max_tokens);
  if (!config.requests.defaults.generation_config.empty())
    command += " --override-generation-config=" + shell_word(config.requests.defaults.generation_config);
  if (!config.requests.chat.chat_template.empty())
    command += " --chat-template=" + shell_word(config.requests.chat.chat_template);
  for (const std::string& word : table_flag_words(options)) command += " " + shell_word(word);
  for (const std::filesystem::path& input : options.inputs) command += " --input=" + shell_word(input);
  return command + (options.inputs.empty() ? " --input=requests.jsonl" : "") + " --output=results.jsonl";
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

int32_t plan_job(const Options& options, const runtime::ModelFiles& model) {
  const runtime::RuntimeConfig& config = options.config;
  const models::ModelSpec& spec = model.spec;
  const engine::PlanSettings settings = runtime::plan_settings(config, spec, true);
  const auto total = static_cast<int64_t>(options.gpu_memory * gibibyte);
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
    const runtime::ModelText model_text(model, config.requests, config.reproducible);
    const int32_t context =
        std::ranges::max(layouts, {}, &engine::LayoutMemory::context_length).context_length;
    survey = frontend::collect_input_stats(options.inputs, model_text.context, {spec.vocabulary, context},
                                           options.reading);
    text = describe_input(survey);
    demand.longest = survey.longest_prompt + 1;
    demand.typical = survey.typical_length;
  }
  const engine::LayoutMemory& chosen = *recommend(demand);
  print_result(text + describe_layouts(layouts, chosen) + planned_command(options, chosen.layout) + "\n");
  return survey.counts.all_failed() ? exit_code::only_errors : exit_code::complete;
}

}  // namespace

int run_plan(const dist::World& world, const Options& options) {
  const runtime::ModelFiles model =
      runtime::open_model(world.ranks(), options.config.model, options.config.speculation);
  int32_t code = exit_code::complete;
  dist::run_on_first(world.ranks(), [&] { code = plan_job(options, model); });
  world.ranks().broadcast(&code, 1, DType::int32, 0);
  return code;
}

}  // namespace infer_dist::launcher
