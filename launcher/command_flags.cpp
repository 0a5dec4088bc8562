#include "launcher/command_flags.h"

#include <algorithm>
#include <filesystem>

#include "core/base/error.h"
#include "launcher/table_flags.h"
#include "launcher/time_limit.h"
#include "launcher/user_streams.h"
#include "runtime/config/config_flags.h"
#include "runtime/config/flag_parser.h"

namespace infer_dist::launcher {
namespace {

// The flags that a job shares with `plan`, so that putting `plan` before a job's flags checks that job.
void add_batch_flags(CLI::App& app, Options& options) {
  runtime::add_model_flags(app, options.config.model);

  runtime::begin_group(app, "Input and output");
  // This only declares the flag. `parse_options` collects its values.
  app.add_option("-i,--input,--input-file")
      ->description("Requests, one JSON object a line; - is standard input. Repeat it for several files")
      ->type_name("TEXT");
  app.add_option("-o,--output,--output-file", options.output,
                 "Where the results go; .gz, .zst, .xz or .bz2 compresses them (default: standard output)");
  add_table_flags(app, options);

  runtime::begin_group(app, "Stopping and running again");
  app.add_option_function<std::string>(
      "--time-limit", [&](const std::string& text) { options.time_limit = parse_time_limit(text); },
      "Stop with exit code 75 this long after the start; minutes, or [D-]H:M:S as for sbatch");
  app.add_flag("--overwrite", options.overwrite, "Start afresh, replacing an earlier output");
  app.add_option_function<std::vector<std::string>>(
         "--retry",
         [&](const std::vector<std::string>& kinds) {
           if (std::ranges::count(kinds, "failed") > 0) options.retry_failed = true;
           options.retry_length = std::ranges::count(kinds, "length") > 0;
         },
         "Run again the requests that failed, or those that were cut short and now have a larger limit")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->delimiter(',')
      ->check(CLI::IsMember({"failed", "length"}));
  app.add_flag("--retry-failed", options.retry_failed, "The same as --retry failed");

  runtime::add_request_flags(app, options.config);
  runtime::add_engine_flags(app, options.config);
}

bool is_same_path(const std::string& first, const std::string& second) {
  std::error_code error;
  const auto resolve = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  return !first.empty() && !second.empty() && resolve(first) == resolve(second) && !error;
}

void check_batch_flags(const Options& options) {
  runtime::check_config(options.config);
  if (std::ranges::count(options.inputs, "-") > 1) throw InputError("-i - can be given only once");
  const auto names_a_file_of_the_job = [&](const auto& matches) {
    return matches(options.output) || std::ranges::any_of(options.inputs, matches);
  };
  if (names_a_file_of_the_job(
          [&](const std::string& path) { return is_same_path(options.config.dump_graph, path); }))
    throw InputError("--dump-graph would overwrite the job's own file {}", options.config.dump_graph);
  // vLLM takes URLs here. The message does not repeat one, since it may be signed.
  if (names_a_file_of_the_job([](const std::string& path) {
        return path.starts_with("http://") || path.starts_with("https://");
      }))
    throw InputError(
        "-i and -o take files, not URLs; download the requests first, and upload the results afterwards");
  if ((options.retry_failed || options.retry_length) &&
      (options.overwrite || options.output.empty() || names_standard_output(options.output))) {
    throw InputError("{} needs the results of an earlier run: give -o, and no --overwrite",
                     options.retry_length ? "--retry length" : "--retry-failed");
  }
}

}  // namespace

void add_job_flags(CLI::App& app, Options& options) {
  add_batch_flags(app, options);
  runtime::begin_group(app, "Input and output");
  runtime::add_optional(app, "--prompt", options.prompt,
                        "Instead of -i: complete this text, to standard output");
  app.add_flag("--chat", options.chat, "Send --prompt as a user's message, through the chat template");
}

void check_job_flags(const Options& options) {
  check_batch_flags(options);
  if (options.prompt.has_value() == !options.inputs.empty())
    throw InputError("give either -i REQUESTS or --prompt TEXT");
  if (options.chat && !options.prompt)
    throw InputError("--chat is for --prompt; in a file, a request with messages is a chat");
  if (options.prompt && !options.output.empty())
    throw InputError("--prompt writes to standard output, and takes no -o");
}

void add_plan_flags(CLI::App& app, Options& options) {
  const auto up_to_many = CLI::Range(1, 1 << 16).description("");
  runtime::begin_group(app, "Choosing a layout");
  app.add_option("--gpus", options.gpus, "The job's GPUs, on all nodes")->check(up_to_many);
  runtime::add_optional(app, "--gpu-memory", options.gpu_memory, "GiB on each");
  app.add_option("--gpus-per-node", options.gpus_per_node, "Tensor groups are best kept inside a node")
      ->check(up_to_many)
      ->capture_default_str();
  add_batch_flags(app, options);
}

void check_plan_flags(const Options& options) {
  check_batch_flags(options);
  if ((options.gpus > 0) != options.gpu_memory.has_value())
    throw InputError("give --gpus and --gpu-memory together");
  if (options.gpus == 0) {
    if (options.inputs.empty())
      throw InputError("give -i REQUESTS to check them, or --gpus and --gpu-memory to choose a layout");
    return;
  }
  if (!(*options.gpu_memory > 0 && *options.gpu_memory <= 4096))
    throw InputError("--gpu-memory is {}, but must be above 0 and at most 4096 GiB", *options.gpu_memory);
  if (const engine::LayoutFlags& given = options.config.parallel.layout;
      given.tensor || given.stages || given.replicas)
    throw InputError("with --gpus, plan chooses the layout itself, so leave out -tp, -pp and -dp");
}

void add_status_flags(CLI::App& app, Options& options) {
  app.add_option("-o,--output,--output-file", options.output, "The job's results; the flag may be left out");
  app.add_flag("--json", options.json, "Print one JSON object");
}

void check_status_flags(const Options& options) {
  if (options.output.empty())
    throw InputError("name the job's results, as in `infer_dist status results.jsonl`");
}

void add_serve_flags(CLI::App& app, Options& options) {
  runtime::add_model_flags(app, options.config.model);
  runtime::begin_group(app, "Server");
  app.add_option("--host", options.host, "The address to listen on")->capture_default_str();
  app.add_option("--port", options.port, "0 takes any that is free")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
  runtime::add_optional(app, "--api-key", options.api_key,
                        "Clients must send it (default: INFER_DIST_API_KEY)");
  app.add_flag("--no-auth", options.no_auth, "Answer anyone who can reach the port, without a key");
  app.add_option("--max-concurrent-requests", options.max_concurrent_requests, "Further ones get status 429")
      ->check(CLI::Range(1, 1 << 15).description(""))
      ->capture_default_str();
  runtime::add_request_flags(app, options.config);
  runtime::add_engine_flags(app, options.config);
}

void check_serve_flags(const Options& options) {
  runtime::check_config(options.config);
  if (options.no_auth && options.api_key) throw InputError("give either --api-key or --no-auth");
}

void add_convert_flags(CLI::App& app, Options& options) {
  runtime::add_model_flags(app, options.config.model);
  runtime::begin_group(app, "Checkpoint");
  app.add_option("-o,--output", options.output, "The folder to make")->required();
  app.add_option("--shards", options.shards, "Files to spread the weights over (default: one for each 4 GiB)")
      ->check(CLI::Range(1, 4096).description(""));
  app.add_flag("--overwrite", options.overwrite, "Replace an earlier checkpoint");
  runtime::add_timeout_flag(app, options.config.parallel);
}

void check_convert_flags(const Options& options) { runtime::check_config(options.config); }

void add_bench_flags(CLI::App& app, Options& options) {
  runtime::add_model_flags(app, options.config.model);
  runtime::begin_group(app, "Workload");
  const auto add = [&](const std::string& name, int32_t& value, int32_t least, const std::string& help) {
    app.add_option(name, value, help)
        ->check(CLI::Range(least, runtime::largest_size).description(""))
        ->capture_default_str();
  };
  add("--input-len", options.input_len, 1, "Random tokens in each prompt");
  add("--output-len", options.output_len, 1,
      "Tokens to generate for each, greedily unless --temperature is given");
  add("--num-prompts", options.num_prompts, 1, "Prompts, all queued at once");
  add("--shared-prefix-len", options.shared_prefix_len, 0,
      "How many first tokens all prompts have in common");
  runtime::add_size(
      app, "--one-rank-of", options.config.parallel.one_rank_of, runtime::largest_size,
      "Run only the first rank's share of this many tensor-parallel ranks, without collectives");
  app.add_flag("--profile", options.profile,
               "Afterwards, show where typical steps spend their time, op by op");
  runtime::add_sampling_flags(app, options.config.requests.defaults);
  runtime::add_engine_flags(app, options.config);
}

void check_bench_flags(const Options& options) {
  runtime::check_config(options.config);
  if (options.shared_prefix_len > options.input_len) {
    throw InputError("--shared-prefix-len is {}, but --input-len is only {}", options.shared_prefix_len,
                     options.input_len);
  }
}

void add_graph_flags(CLI::App& app, Options& options) {
  runtime::RuntimeConfig& config = options.config;
  runtime::begin_group(app, "Files, in whose names {rank} gives each rank its own");
  app.add_option("--model", config.model.name, "An ONNX file");
  app.add_option("-i,--input")
      ->description("The inputs, in a .safetensors or .h5 file. Repeat it for several files")
      ->type_name("TEXT");
  app.add_option("-o,--output", options.output, "Where the outputs go, in either format");
  runtime::begin_group(app, "Running");
  runtime::add_device_flags(app, config.device);
  runtime::add_choice(
      app, "--dtype", {"auto", "bfloat16", "float16", "float32"},
      [&](const std::string& name) { config.model.dtype = parse_dtype(name); },
      "The type of the heavy ops; auto is the model's own");
  app.add_flag("--enforce-eager", config.device.enforce_eager,
               "Launch each kernel instead of replaying a CUDA Graph");
  runtime::add_timeout_flag(app, config.parallel);
  runtime::begin_group(app, "Measuring");
  app.add_option("--repeat", options.repeat, "Afterwards, time this many runs")
      ->check(CLI::Range(1, runtime::largest_size).description(""));
  app.add_flag("--profile", options.profile, "Afterwards, show the time of each kind of kernel");
  app.add_option("--dump-graph", config.dump_graph, "Write the first rank's graph to this file, as text");
}

void check_graph_flags(const Options& options) {
  const runtime::RuntimeConfig& config = options.config;
  if (config.model.name.empty()) throw InputError("give --model FILE");
  if (options.output.empty() && options.repeat == 0 && !options.profile && config.dump_graph.empty())
    throw InputError("give -o FILE for the outputs");
  const auto is_dump = [&](const std::string& path) { return is_same_path(config.dump_graph, path); };
  if (is_dump(config.model.name) || is_dump(options.output) || std::ranges::any_of(options.inputs, is_dump))
    throw InputError("--dump-graph would overwrite {}", config.dump_graph);
}

}  // namespace infer_dist::launcher
