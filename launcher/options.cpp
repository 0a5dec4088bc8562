#include "launcher/options.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "core/base/error.h"
#include "launcher/table_flags.h"
#include "launcher/time_limit.h"
#include "launcher/user_streams.h"
#include "runtime/config/config_flags.h"
#include "runtime/config/flag_parser.h"
#include "runtime/version.h"

namespace infer_dist::launcher {
namespace {

// This only declares the flag. `read_flags` collects its values.
void add_inputs(CLI::App& app, const std::string& help) {
  app.add_option("-i,--input,--input-file")->description(help)->type_name("TEXT");
}

void add_job_flags(CLI::App& app, Options& options) {
  add_inputs(app, "Requests, one JSON object a line; - is standard input. Repeat it for several files");
  app.add_option("-o,--output,--output-file", options.output,
                 "Where the results go; .gz, .zst, .xz or .bz2 compresses them (default: standard output)");
  runtime::add_optional(app, "--prompt", options.prompt, "Complete this text, to standard output");
  app.add_flag("--chat", options.chat, "Send --prompt as a user's message, through the chat template");
  app.add_flag("--overwrite", options.overwrite, "Start afresh, replacing an earlier output");
  app.add_flag("--retry-failed", options.retry_failed,
               "Run the requests with error results again; their lines may have been mended");
  app.add_option_function<std::string>(
      "--time-limit", [&](const std::string& text) { options.time_limit = parse_time_limit(text); },
      "Stop with exit code 75 this long after the start; minutes, or [D-]H:M:S as for sbatch");
  runtime::add_request_flags(app, options.config.requests);
  runtime::add_engine_flags(app, options.config);
  add_table_flags(app, options);
  app.set_version_flag("--version", runtime::describe_versions);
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
  runtime::add_optional(app, "--api-key", options.api_key,
                        "Clients must send it (default: INFER_DIST_API_KEY)");
  app.add_flag("--no-auth", options.no_auth, "Answer anyone who can reach the port, without a key");
  app.add_option("--served-model-name", options.served_model_name, "What responses call the model");
  app.add_option("--max-concurrent-requests", options.max_concurrent_requests, "Further ones get status 429")
      ->check(CLI::Range(1, 1 << 15).description(""))
      ->capture_default_str();
  runtime::add_request_flags(app, options.config.requests);
  runtime::add_engine_flags(app, options.config);
}

void add_convert_flags(CLI::App& app, Options& options) {
  app.add_option("-o,--output", options.output, "The folder to make")->required();
  app.add_option("--shards", options.shards, "Files to spread the weights over (default: one for each 4 GiB)")
      ->check(CLI::Range(1, 4096).description(""));
  app.add_flag("--overwrite", options.overwrite, "Replace an earlier checkpoint");
  runtime::add_timeout_flag(app, options.config.parallel);
}

void add_plan_flags(CLI::App& app, Options& options) {
  const auto up_to_many = CLI::Range(1, 1 << 16).description("");
  app.add_option("--gpus", options.gpus, "The job's GPUs, on all nodes")->required()->check(up_to_many);
  app.add_option("--gpu-memory", options.gpu_memory, "GiB on each")->required();
  app.add_option("--gpus-per-node", options.gpus_per_node, "Tensor groups are best kept inside a node")
      ->check(up_to_many)
      ->capture_default_str();
  add_inputs(app, "Requests to check and count. Repeat it for several files");
  runtime::add_optional(app, "--max-tokens", options.config.requests.defaults.max_tokens, "As in a job");
  runtime::add_override_flags(app, options.config.requests);
  add_table_flags(app, options);
  runtime::add_memory_flags(app, options.config);
}

void add_bench_flags(CLI::App& app, Options& options) {
  const auto add = [&](const std::string& name, int32_t& value, const std::string& help) {
    app.add_option(name, value, help)
        ->check(CLI::Range(1, runtime::largest_size).description(""))
        ->capture_default_str();
  };
  add("--input-len", options.input_len, "Random tokens in each prompt");
  add("--output-len", options.output_len,
      "Tokens to generate for each, greedily unless --temperature is given");
  add("--num-prompts", options.num_prompts, "Prompts, all queued at once");
  app.add_option("--shared-prefix-len", options.shared_prefix_len,
                 "Of each prompt's tokens, the first ones that are the same in all")
      ->check(CLI::Range(0, runtime::largest_size).description(""))
      ->capture_default_str();
  runtime::add_size(
      app, "--one-rank-of", options.config.parallel.one_rank_of, runtime::largest_size,
      "Run only the first rank's share of this many tensor-parallel ranks, without collectives");
  app.add_flag("--profile", options.profile,
               "Afterwards, show where typical steps spend their time, op by op");
  runtime::add_sampling_flags(app, options.config.requests.defaults);
  runtime::add_engine_flags(app, options.config);
}

// The values of all the `words` that start with `prefix`, such as "--input=".
std::vector<std::string> values_of(std::string_view prefix, const std::vector<std::string>& words) {
  std::vector<std::string> values;
  for (const std::string& word : words) {
    if (word.starts_with(prefix)) values.push_back(word.substr(prefix.size()));
  }
  return values;
}

bool is_same_path(const std::string& first, const std::string& second) {
  std::error_code error;
  const auto resolve = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  return !first.empty() && !second.empty() && resolve(first) == resolve(second) && !error;
}

// Refuses flags that are valid one by one, but not together.
void check_together(const Options& options) {
  runtime::check_config(options.config);
  if (options.shared_prefix_len > options.input_len) {
    throw InputError("--shared-prefix-len is {}, but --input-len is only {}", options.shared_prefix_len,
                     options.input_len);
  }
  if (options.command == Command::plan && !(options.gpu_memory > 0 && options.gpu_memory <= 4096))
    throw InputError("--gpu-memory is {}, but must be above 0 and at most 4096 GiB", options.gpu_memory);
  if (options.no_auth && options.api_key) throw InputError("give either --api-key or --no-auth");
  if (std::ranges::count(options.inputs, "-") > 1) throw InputError("-i - can be given only once");
  if (options.command != Command::job) return;
  const auto is_dump = [&](const std::string& path) { return is_same_path(options.config.dump_graph, path); };
  if (is_dump(options.output) || std::ranges::any_of(options.inputs, is_dump))
    throw InputError("--dump-graph would overwrite the job's own file {}", options.config.dump_graph);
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

// `options` is the object that the flags of `app` write to.
Options read_flags(CLI::App& app, std::span<const std::string> arguments, Options& options) {
  try {
    const std::vector<std::string> words = runtime::parse_flags(app, arguments, "--prompt");
    // Inputs and prompts bypass CLI11, for two reasons. Its newer versions unescape "[[aabb]]" to "[ab]". And
    // it keeps only the last of a repeated flag, which would silently drop some of the user's work.
    const std::vector<std::string> inputs = values_of("--input=", words);
    options.inputs.assign(inputs.begin(), inputs.end());
    const std::vector<std::string> prompts = values_of("--prompt=", words);
    if (prompts.size() > 1)
      throw InputError("--prompt can be given only once; put several prompts in a file for -i");
    if (!prompts.empty()) options.prompt = prompts.front();
    read_table_flags(words, options);
  } catch (const CLI::CallForHelp&) {
    return {.command = Command::show_text, .text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.command = Command::show_text, .text = std::string(version.what()) + "\n"};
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
  // An empty key most likely comes from an unset shell variable, and must not be taken for no key.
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
  runtime::add_model_flags(app, options.config.model);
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

}  // namespace infer_dist::launcher
