#include "launcher/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "core/base/error.h"
#include "core/base/format.h"
#include "kernels/attention/backend_names.h"
#include "launcher/time_limit.h"
#include "launcher/user_streams.h"
#include "runtime/version.h"

namespace infer_dist {
namespace {

constexpr int32_t largest_size = 1 << 24;
constexpr int32_t largest_step = 1 << 17;

template <typename T>
void add_optional(CLI::App& app, const std::string& name, std::optional<T>& value, const std::string& help) {
  app.add_option_function<T>(name, [&value](const T& given) { value = given; }, help);
}

void add_size(CLI::App& app, const std::string& name, std::optional<int32_t>& value, int32_t most,
              const std::string& help) {
  add_optional(app, name, value, help);
  app.get_option(name)->check(CLI::Range(1, most).description(""));
}

void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& choices,
                const std::function<void(const std::string&)>& take, const std::string& help) {
  app.add_option_function<std::string>(name, take, help)->check(CLI::IsMember(choices));
}

// The first flags of every command.
void add_model(CLI::App& app, Options& options) {
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.add_option("--model", options.model, "An HDF5 checkpoint, a Hugging Face folder or a hub name");
  add_choice(
      app, "--load-format", {"auto", "dummy"},
      [&](const std::string& name) { options.random_weights = name == "dummy"; },
      "dummy makes random weights from config.json alone");
  add_choice(
      app, "--quantization", {"fp8"}, [&](const std::string&) { options.quantize = true; },
      "Round the layers' weights to 8 bits, with a scale for each output");
}

void add_memory_flags(CLI::App& app, Options& options) {
  add_choice(
      app, "--dtype", {"auto", "bfloat16", "float16", "float32"},
      [&](const std::string& name) { options.dtype = parse_dtype(name); },
      "float32 is slow, and precise for checking");
  add_choice(
      app, "--kv-cache-dtype", {"auto", "fp8", "fp8_e4m3"},
      [&](const std::string& name) { options.float8_cache = name != "auto"; },
      "fp8 holds twice the tokens of a 16-bit type, less exactly");
  add_size(app, "--max-model-len", options.max_model_len, largest_size,
           "Tokens of prompt and output together (default: the model's, as far as memory allows)");
  add_size(app, "--max-num-seqs", options.max_num_seqs, largest_step,
           "Sequences that run at once (default: 1024; CPU: 64)");
  add_size(app, "--max-num-batched-tokens", options.max_num_batched_tokens, largest_step,
           "Tokens in one step (default: 8192; CPU: 512)");
  app.add_option("--gpu-memory-utilization", options.gpu_memory_utilization,
                 "The share of each GPU's memory to fill")
      ->capture_default_str();
  add_size(app, "--num-gpu-blocks-override", options.num_gpu_blocks_override, largest_size,
           "Pages of 16 tokens in the KV cache, instead of as many as fit");
  app.add_flag("--reproducible", options.reproducible,
               "The same bytes in any batch and layout, and after any resume, at some cost in speed");
  app.add_option_function<std::string>(
      "--speculative-config",
      [&](const std::string& text) { options.speculation = parse_speculative_config(text); },
      R"(Verify several guessed tokens a step: {"method": "ngram"}, or {"model": "A_SMALLER_ONE"})");
}

void add_timeout(CLI::App& app, Options& options) {
  app.add_option("--distributed-timeout-seconds", options.distributed_timeout_seconds,
                 "All ranks end within this time when one is stopped, stalled or cut off")
      ->check(CLI::Range(1, largest_size).description(""))
      ->capture_default_str();
}

void add_engine_flags(CLI::App& app, Options& options) {
  add_choice(
      app, "--device", {"auto", "cuda", "cpu"},
      [&](const std::string& name) {
        options.device = name == "cuda"  ? DeviceChoice::cuda
                         : name == "cpu" ? DeviceChoice::cpu
                                         : DeviceChoice::automatic;
      },
      "auto takes the GPUs if there are any");
  add_size(app, "--tensor-parallel-size", options.tensor_parallel_size, largest_size,
           "Or -tp. Ranks that share each layer (default: those on a node)");
  add_size(app, "--pipeline-parallel-size", options.pipeline_parallel_size, largest_size,
           "Or -pp. Stages, each with a run of the layers");
  add_size(app, "--data-parallel-size", options.data_parallel_size, largest_size,
           "Or -dp. Replicas of the model, which share the requests");
  add_memory_flags(app, options);
  app.add_flag("--enforce-eager", options.enforce_eager,
               "Launch each kernel instead of replaying CUDA Graphs");
  app.add_flag("--no-enable-prefix-caching", options.no_prefix_caching,
               "Compute every prompt whole, even where it begins like another");
  add_choice(
      app, "--attention-backend", {attention_backend_names.begin(), attention_backend_names.end()},
      [&](const std::string& name) { options.attention_backend = parse_attention_backend(name).value(); },
      "auto is native, our fastest kernels; mma_sync and cudnn need a GPU");
  app.add_flag("--share-gpu", options.share_gpu,
               "Let several ranks use one GPU; slow, and meant for checking");
  app.add_flag("--nccl-symmetric-memory", options.nccl_symmetric_memory,
               "Run the collectives in an NCCL symmetric window; untested on several GPUs");
  add_timeout(app, options);
  app.add_option("--dump-graph", options.dump_graph, "Write the first rank's graph to this file, as text");
}

void add_sampling_flags(CLI::App& app, DefaultFlags& defaults) {
  add_optional(app, "--temperature", defaults.temperature, "For requests that give none; 0 is greedy");
  add_optional(app, "--top-p", defaults.top_p, "For requests that give none");
  add_optional(app, "--top-k", defaults.top_k, "For requests that give none");
  add_optional(app, "--min-p", defaults.min_p, "For requests that give none");
  add_optional(app, "--repetition-penalty", defaults.repetition_penalty, "For requests that give none");
  add_optional(app, "--presence-penalty", defaults.presence_penalty, "For requests that give none");
  add_optional(app, "--frequency-penalty", defaults.frequency_penalty, "For requests that give none");
  add_optional(app, "--seed", defaults.seed, "From which requests without a seed derive theirs (default: 0)");
}

// Flags that replace what the model's own files say.
void add_model_overrides(CLI::App& app, Options& options) {
  app.add_option("--override-generation-config", options.defaults.generation_config,
                 "A JSON object whose members replace those of generation_config.json; null removes one");
  app.add_option("--chat-template", options.chat_flags.chat_template,
                 "A Jinja file, or its text, to use instead of the model's template");
}

void add_request_flags(CLI::App& app, Options& options) {
  add_model_overrides(app, options);
  add_choice(
      app, "--reasoning-parser", {reasoning_parser_names.begin(), reasoning_parser_names.end()},
      [&](const std::string& name) { options.chat_flags.reasoning_parser = name; },
      "Return a chat's thinking apart from its answer");
  add_optional(app, "--max-tokens", options.defaults.max_tokens,
               "For requests that give none (default: the room left)");
  add_sampling_flags(app, options.defaults);
}

// `read_flags` collects the values.
void add_inputs(CLI::App& app, const std::string& help) {
  app.add_option("-i,--input,--input-file")->description(help)->type_name("TEXT");
}

void add_job_flags(CLI::App& app, Options& options) {
  add_inputs(app, "Requests, one JSON object a line; - is standard input. Repeat it for several files");
  app.add_option("-o,--output,--output-file", options.output,
                 "Where the results go; .gz, .zst, .xz or .bz2 compresses them (default: standard output)");
  add_optional(app, "--prompt", options.prompt, "Complete this text, to standard output");
  app.add_flag("--chat", options.chat, "Send --prompt as a user's message, through the chat template");
  app.add_flag("--overwrite", options.overwrite, "Start afresh, replacing an earlier output");
  app.add_flag("--retry-failed", options.retry_failed,
               "Run the requests with error results again; their lines may have been mended");
  app.add_option_function<std::string>(
      "--time-limit", [&](const std::string& text) { options.time_limit = parse_time_limit(text); },
      "Stop with exit code 75 this long after the start; minutes, or [D-]H:M:S as for sbatch");
  add_request_flags(app, options);
  add_engine_flags(app, options);
  app.set_version_flag("--version", describe_versions);
  app.footer(
      "Other commands, each with its own --help:\n"
      "  infer_dist convert          Write a model as an HDF5 checkpoint\n"
      "  infer_dist plan             Check an input and choose a layout, without a GPU\n"
      "  infer_dist serve            Answer OpenAI's HTTP API\n"
      "  infer_dist bench            Measure the engine's speed");
}

void add_serve_flags(CLI::App& app, Options& options) {
  app.add_option("--host", options.host, "The address to listen on")->capture_default_str();
  app.add_option("--port", options.port, "0 takes any that is free")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
  add_optional(app, "--api-key", options.api_key, "Clients must send it (default: INFER_DIST_API_KEY)");
  app.add_flag("--no-auth", options.no_auth, "Answer anyone who can reach the port, without a key");
  app.add_option("--served-model-name", options.served_model_name, "What responses call the model");
  app.add_option("--max-concurrent-requests", options.max_concurrent_requests, "Further ones get status 429")
      ->check(CLI::Range(1, 1 << 15).description(""))
      ->capture_default_str();
  add_request_flags(app, options);
  add_engine_flags(app, options);
}

void add_convert_flags(CLI::App& app, Options& options) {
  app.add_option("-o,--output", options.output, "The folder to make")->required();
  app.add_option("--shards", options.shards, "Files to spread the weights over (default: one for each 4 GiB)")
      ->check(CLI::Range(1, 4096).description(""));
  app.add_flag("--overwrite", options.overwrite, "Replace an earlier checkpoint");
  add_timeout(app, options);
}

void add_plan_flags(CLI::App& app, Options& options) {
  const auto up_to_many = CLI::Range(1, 1 << 16).description("");
  app.add_option("--gpus", options.gpus, "The job's GPUs, on all nodes")->required()->check(up_to_many);
  app.add_option("--gpu-memory", options.gpu_memory, "GiB on each")->required();
  app.add_option("--gpus-per-node", options.gpus_per_node, "Tensor groups are best kept inside a node")
      ->check(up_to_many)
      ->capture_default_str();
  add_inputs(app, "Requests to check and count. Repeat it for several files");
  add_optional(app, "--max-tokens", options.defaults.max_tokens, "As in a job");
  add_model_overrides(app, options);
  add_memory_flags(app, options);
}

void add_bench_flags(CLI::App& app, Options& options) {
  const auto add = [&](const std::string& name, int32_t& value, const std::string& help) {
    app.add_option(name, value, help)
        ->check(CLI::Range(1, largest_size).description(""))
        ->capture_default_str();
  };
  add("--input-len", options.input_len, "Random tokens in each prompt");
  add("--output-len", options.output_len,
      "Tokens to generate for each, greedily unless --temperature is given");
  add("--num-prompts", options.num_prompts, "Prompts, all queued at once");
  app.add_option("--shared-prefix-len", options.shared_prefix_len,
                 "Of each prompt's tokens, the first ones that are the same in all")
      ->check(CLI::Range(0, largest_size).description(""))
      ->capture_default_str();
  add_size(app, "--one-rank-of", options.one_rank_of, largest_size,
           "Run only the first rank's share of this many tensor-parallel ranks, without collectives");
  app.add_flag("--profile", options.profile,
               "Afterwards, show where typical steps spend their time, op by op");
  add_sampling_flags(app, options.defaults);
  add_engine_flags(app, options);
}

// CLI11 would read 010 as octal, and a number that is too large as the largest one.
std::string plain_decimal(const std::string& flag, const std::string& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    throw InputError("{} must be a signed 64-bit integer, not {}", flag, quote(text));
  return std::to_string(number);
}

// vLLM's spellings: underscores for dashes, and -tp. Values are joined to their flags and left as they
// are, so that a prompt may look like a flag.
std::vector<std::string> respell(const CLI::App& app, std::span<const std::string> arguments) {
  std::vector<std::string> words;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    const size_t equals = std::min(word.find('='), word.size());
    std::string flag = word.substr(0, equals);
    if (flag == "-tp") flag = "--tensor-parallel-size";
    if (flag == "-pp") flag = "--pipeline-parallel-size";
    if (flag == "-dp") flag = "--data-parallel-size";
    if (!flag.starts_with('-')) throw InputError("unexpected argument {}; see --help", quote(word));
    std::ranges::replace(flag, '_', '-');
    const CLI::Option* option = app.get_option_no_throw(flag);
    if (option == nullptr) throw InputError("unknown flag {}; see --help", quote(word.substr(0, equals)));
    const std::string long_flag = "--" + option->get_lnames().front();
    if (option->get_expected_max() == 0) {
      words.push_back(long_flag + word.substr(equals));
      continue;
    }
    const bool value_follows =
        i + 1 < arguments.size() && (flag == "--prompt" || !arguments[i + 1].starts_with("--"));
    if (equals == word.size() && !value_follows) throw InputError("{} needs a value", flag);
    const std::string value = equals < word.size() ? word.substr(equals + 1) : arguments[++i];
    if (value.empty()) throw InputError("{} is empty", flag);
    const bool integer = option->get_type_name().starts_with("INT");
    words.push_back(fmt::format("{}={}", long_flag, integer ? plain_decimal(flag, value) : value));
  }
  std::ranges::reverse(words);  // as CLI11 takes them
  return words;
}

// In the order of the command line, of which `words` is the reverse.
std::vector<std::string> values_of(std::string_view prefix, const std::vector<std::string>& words) {
  std::vector<std::string> values;
  for (const std::string& word : words) {
    if (word.starts_with(prefix)) values.push_back(word.substr(prefix.size()));
  }
  std::ranges::reverse(values);
  return values;
}

bool is_same_path(const std::string& first, const std::string& second) {
  std::error_code error;
  const auto resolve = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  return !first.empty() && !second.empty() && resolve(first) == resolve(second) && !error;
}

void check_together(const Options& options) {
  if (options.model.empty()) throw InputError("--model is required; see --help");
  if (!(options.gpu_memory_utilization > 0 && options.gpu_memory_utilization <= 1)) {
    throw InputError("--gpu-memory-utilization is {}, but must be above 0 and at most 1",
                     options.gpu_memory_utilization);
  }
  if (options.shared_prefix_len > options.input_len) {
    throw InputError("--shared-prefix-len is {}, but --input-len is only {}", options.shared_prefix_len,
                     options.input_len);
  }
  if (options.command == Command::plan && !(options.gpu_memory > 0 && options.gpu_memory <= 4096))
    throw InputError("--gpu-memory is {}, but must be above 0 and at most 4096 GiB", options.gpu_memory);
  if (options.reproducible && options.attention_backend == AttentionBackend::cudnn)
    throw InputError("--reproducible cannot use --attention-backend cudnn, whose sums depend on the batch");
  if (options.float8_cache && options.attention_backend == AttentionBackend::cudnn)
    throw InputError("--kv-cache-dtype fp8 cannot use --attention-backend cudnn");
  if (options.reproducible && options.one_rank_of)
    throw InputError("--one-rank-of leaves out the collectives, which --reproducible needs");
  if (options.no_auth && options.api_key) throw InputError("give either --api-key or --no-auth");
  if (std::ranges::count(options.inputs, "-") > 1) throw InputError("-i - can be given only once");
  if (options.command != Command::job) return;
  const auto is_dump = [&](const std::string& path) { return is_same_path(options.dump_graph, path); };
  if (is_dump(options.output) || std::ranges::any_of(options.inputs, is_dump))
    throw InputError("--dump-graph would overwrite the job's own file {}", options.dump_graph);
  if (options.prompt.has_value() == !options.inputs.empty())
    throw InputError("give either -i REQUESTS or --prompt TEXT");
  if (options.retry_failed &&
      (options.overwrite || options.output.empty() || names_standard_output(options.output)))
    throw InputError("--retry-failed needs the results of an earlier run: give -o, and no --overwrite");
  if (options.chat && !options.prompt)
    throw InputError("--chat is for --prompt; in a file, a request with messages is a chat");
  if (options.prompt && !options.output.empty())
    throw InputError("--prompt writes to standard output, and takes no -o");
}

// `app` writes to `options`.
Options read_flags(CLI::App& app, std::span<const std::string> arguments, Options& options) {
  try {
    const std::vector<std::string> words = respell(app, arguments);
    app.parse(std::vector(words));
    // These two are taken as written, since newer versions of CLI11 take "[[aabb]]" for an escaped "[ab]".
    // Each is a piece of work, so a later one must not replace an earlier one.
    const std::vector<std::string> inputs = values_of("--input=", words);
    options.inputs.assign(inputs.begin(), inputs.end());
    const std::vector<std::string> prompts = values_of("--prompt=", words);
    if (prompts.size() > 1)
      throw InputError("--prompt can be given only once; put several prompts in a file for -i");
    if (!prompts.empty()) options.prompt = prompts.front();
  } catch (const CLI::CallForHelp&) {
    return {.command = Command::show_text, .text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.command = Command::show_text, .text = std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see --help", error.what());
  }
  check_together(options);
  return options;
}

}  // namespace

std::string api_key_of(const Options& options) {
  constexpr auto variable = "INFER_DIST_API_KEY";
  const char* set = std::getenv(variable);
  if (!options.api_key && set == nullptr) return "";
  std::string key = options.api_key ? *options.api_key : set;
  // An empty one is likely to come from a variable that is not set.
  if (key.empty() || !std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    throw InputError("{} must be one or more printable ASCII characters, without spaces",
                     options.api_key ? "--api-key" : variable);
  }
  return key;
}

Options parse_options(std::span<const std::string> arguments) {
  Options options;
  const std::string first = arguments.empty() ? "" : arguments[0];
  options.command = first == "convert" ? Command::convert
                    : first == "plan"  ? Command::plan
                    : first == "bench" ? Command::bench
                    : first == "serve" ? Command::serve
                                       : Command::job;
  if (options.command != Command::job) arguments = arguments.subspan(1);

  CLI::App app("Completes prompts with a language model. Under mpirun, the ranks share the work.",
               "infer_dist");
  app.get_formatter()->column_width(36);
  add_model(app, options);
  if (options.command == Command::convert) {
    app.name("infer_dist convert")
        ->description("Writes a model as an HDF5 checkpoint, for any number of ranks.");
    add_convert_flags(app, options);
  } else if (options.command == Command::plan) {
    app.name("infer_dist plan")
        ->description("Checks a job's input, sizes its layouts and prints its command. Needs no GPU.");
    add_plan_flags(app, options);
  } else if (options.command == Command::bench) {
    app.name("infer_dist bench")
        ->description("Runs random prompts through the engine, and prints its speed as JSON.");
    add_bench_flags(app, options);
  } else if (options.command == Command::serve) {
    app.name("infer_dist serve")
        ->description("Answers OpenAI's HTTP API, until it gets SIGTERM, SIGINT or SIGUSR1.");
    add_serve_flags(app, options);
  } else {
    add_job_flags(app, options);
  }
  return read_flags(app, arguments, options);
}

Options parse_session_options(std::span<const std::string> arguments) {
  Options options{.command = Command::serve};
  CLI::App app;
  app.set_help_flag();
  add_model(app, options);
  add_request_flags(app, options);
  add_engine_flags(app, options);
  return read_flags(app, arguments, options);
}

}  // namespace infer_dist
