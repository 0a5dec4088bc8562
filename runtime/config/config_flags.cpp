#include "runtime/config/config_flags.h"

#include "kernels/attention/backend_names.h"
#include "runtime/config/flag_parser.h"

namespace infer_dist::runtime {
namespace {

constexpr auto sampling_heading = "Defaults for requests that give none";

void add_precision_flags(CLI::App& app, RuntimeConfig& config) {
  begin_group(app, "Precision");
  add_choice(
      app, "--dtype", {"auto", "bfloat16", "float16", "float32"},
      [&](const std::string& name) { config.model.dtype = parse_dtype(name); },
      "float32 is slow, and precise for checking");
  add_choice(
      app, "--kv-cache-dtype", {"auto", "fp8", "fp8_e4m3"},
      [&](const std::string& name) { config.memory.float8_cache = name != "auto"; },
      "fp8 holds twice the tokens of a 16-bit type, less exactly");
  app.add_flag("--reproducible", config.reproducible,
               "The same bytes in any batch and layout, and after any resume, at some cost in speed");
}

void add_memory_flags(CLI::App& app, RuntimeConfig& config) {
  begin_group(app, "Memory and batching");
  add_token_count(
      app, "--max-model-len", config.model.max_model_len, largest_size,
      "Tokens of prompt and output together, such as 4K (default: the model's, as memory allows)");
  add_size(app, "--max-num-seqs", config.batch.max_num_seqs, largest_step,
           "Sequences that run at once (default: 1024; CPU: 64)");
  add_token_count(app, "--max-num-batched-tokens", config.batch.max_num_batched_tokens, largest_step,
                  "Tokens in one step (default: 8192; CPU: 512)");
  app.add_option("--gpu-memory-utilization", config.memory.gpu_memory_utilization,
                 "The share of each GPU's memory to fill")
      ->capture_default_str();
  add_size(app, "--num-gpu-blocks-override", config.memory.num_gpu_blocks_override, largest_size,
           "Pages of 16 tokens in the KV cache, instead of as many as fit");
}

void add_layout_flags(CLI::App& app, RuntimeConfig& config) {
  begin_group(app, "Devices and ranks");
  add_device_flags(app, config.device);
  add_size(app, "--tensor-parallel-size", config.parallel.layout.tensor, largest_size,
           "Or -tp. Ranks that share each layer (default: those on a node)");
  add_size(app, "--pipeline-parallel-size", config.parallel.layout.stages, largest_size,
           "Or -pp. Stages, each with a run of the layers");
  add_size(app, "--data-parallel-size", config.parallel.layout.replicas, largest_size,
           "Or -dp. Replicas of the model, which share the requests");
  add_timeout_flag(app, config.parallel);
}

void add_tuning_flags(CLI::App& app, RuntimeConfig& config) {
  begin_group(app, "Tuning and debugging");
  app.add_option_function<std::string>(
      "--speculative-config",
      [&](const std::string& text) { config.speculation = parse_speculative_config(text); },
      R"(Verify several guessed tokens a step: {"method": "ngram"}, or {"model": "A_SMALLER_ONE"})");
  app.add_flag("--enforce-eager", config.device.enforce_eager,
               "Launch each kernel instead of replaying CUDA Graphs");
  app.add_flag("--no-enable-prefix-caching", config.memory.no_prefix_caching,
               "Compute every prompt whole, even where it begins like another");
  add_choice(
      app, "--attention-backend",
      {kernels::attention_backend_names.begin(), kernels::attention_backend_names.end()},
      [&](const std::string& name) {
        config.device.attention_backend = kernels::parse_attention_backend(name).value();
      },
      "auto is native, our fastest kernels; mma_sync and cudnn need a GPU");
  app.add_flag("--nccl-symmetric-memory", config.parallel.nccl_symmetric_memory,
               "Run the collectives in an NCCL symmetric window; untested on several GPUs");
  app.add_option("--dump-graph", config.dump_graph, "Write the first rank's graph to this file, as text");
}

}  // namespace

RuntimeConfig parse_config(std::span<const std::string> flags) {
  RuntimeConfig config;
  CLI::App app;
  app.set_help_flag();  // removes --help
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_model_flags(app, config.model);
  add_request_flags(app, config);
  add_engine_flags(app, config);
  config.notes = parse_flags(app, flags).notes;
  check_config(config);
  return config;
}

void add_model_flags(CLI::App& app, ModelConfig& model) {
  begin_group(app, "Model");
  app.add_option("--model", model.name, "An HDF5 checkpoint, a Hugging Face folder or a hub name");
  app.add_option("--revision", model.revision, "The branch, tag or commit of a hub model (default: main)");
  add_choice(
      app, "--load-format", {"auto", "dummy"},
      [&](const std::string& name) { model.random_weights = name == "dummy"; },
      "dummy makes random weights from config.json alone");
  add_choice(
      app, "--quantization", {"fp8"}, [&](const std::string&) { model.quantize = true; },
      "Round the layers' weights to 8 bits, with a scale for each output");
}

void add_device_flags(CLI::App& app, DeviceConfig& device) {
  add_choice(
      app, "--device", {"auto", "cuda", "cpu"},
      [&](const std::string& name) {
        device.kind = name == "cuda"  ? DeviceChoice::cuda
                      : name == "cpu" ? DeviceChoice::cpu
                                      : DeviceChoice::automatic;
      },
      "auto takes the GPUs if there are any");
  app.add_flag("--share-gpu", device.share_gpu,
               "Let several ranks use one GPU; slow, and meant for checking");
}

void add_timeout_flag(CLI::App& app, ParallelConfig& parallel) {
  app.add_option("--distributed-timeout-seconds", parallel.timeout_seconds,
                 "All ranks end within this time when one is stopped, stalled or cut off")
      ->check(CLI::Range(1, largest_size).description(""))
      ->capture_default_str();
}

void add_engine_flags(CLI::App& app, RuntimeConfig& config) {
  add_layout_flags(app, config);
  add_precision_flags(app, config);
  add_memory_flags(app, config);
  add_tuning_flags(app, config);
}

void add_sampling_flags(CLI::App& app, frontend::DefaultFlags& defaults) {
  begin_group(app, sampling_heading);
  add_optional(app, "--temperature", defaults.temperature, "0 is greedy");
  add_optional(app, "--top-p", defaults.top_p, "Draw from the likeliest tokens with this total probability");
  add_optional(app, "--top-k", defaults.top_k, "Draw from this many likeliest tokens; 0 is all");
  add_optional(app, "--min-p", defaults.min_p, "Leave out tokens below this share of the top probability");
  add_optional(app, "--repetition-penalty", defaults.repetition_penalty,
               "Above 1 discourages tokens of the prompt and the output");
  add_optional(app, "--presence-penalty", defaults.presence_penalty,
               "Subtracted once from the logit of a token in the output");
  add_optional(app, "--frequency-penalty", defaults.frequency_penalty,
               "Subtracted for each time that it is there");
  add_optional(app, "--seed", defaults.seed, "From which requests without a seed derive theirs (default: 0)");
}

void add_request_flags(CLI::App& app, RuntimeConfig& config) {
  RequestConfig& requests = config.requests;
  begin_group(app, "Model");
  app.add_option("--served-model-name", requests.served_model_name, "What results call the model");
  app.add_option("--tokenizer", config.model.tokenizer,
                 "A folder or hub name with another tokenizer and chat template");
  app.add_option("--tokenizer-revision", config.model.tokenizer_revision,
                 "Its branch, tag or commit (default: --revision)");
  app.add_option("--chat-template", requests.chat.chat_template,
                 "A Jinja file, or its text, to use instead of the model's template");
  add_choice(
      app, "--reasoning-parser",
      {frontend::reasoning_parser_names.begin(), frontend::reasoning_parser_names.end()},
      [&](const std::string& name) { requests.chat.reasoning_parser = name; },
      "Return a chat's thinking apart from its answer");

  begin_group(app, sampling_heading);
  add_optional(app, "--max-tokens", requests.defaults.max_tokens,
               "Tokens to generate at most (default: the room left)");
  add_sampling_flags(app, requests.defaults);
  app.add_option("--generation-config", requests.generation_config,
                 "Where other defaults come from: auto is the model, vllm is nowhere, or a folder");
  app.add_option("--override-generation-config", requests.defaults.generation_config,
                 "A JSON object whose members replace those of generation_config.json; null removes one");
}

}  // namespace infer_dist::runtime
