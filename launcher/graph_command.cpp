#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "core/base/format.h"
#include "dist/agreement.h"
#include "launcher/commands.h"
#include "launcher/user_streams.h"
#include "runtime/graph/graph_runner.h"
#include "runtime/log.h"
#include "runtime/version.h"
#include "weights/formats/tensor_file.h"

namespace infer_dist::launcher {
namespace {

runtime::GraphArrays read_graph_inputs(const Options& options, int rank) {
  runtime::GraphArrays inputs;
  for (const std::filesystem::path& path : options.inputs) {
    for (const auto& [name, tensor] : weights::read_tensor_file(runtime::for_rank(path, rank))) {
      if (!inputs.emplace(name, runtime::GraphArray{tensor.dtype, tensor.shape, tensor.data}).second)
        throw InputError("two of the input files have a tensor {}", quote(name));
    }
  }
  return inputs;
}

// An HDF5 path has no leading slash, but many of PyTorch's names begin with one.
void restore_leading_slashes(runtime::GraphArrays& inputs, const models::OnnxModel& model) {
  for (const models::OnnxPort& port : model.inputs) {
    if (!port.name.starts_with('/') || inputs.contains(port.name)) continue;
    if (const auto found = inputs.extract(port.name.substr(1))) inputs[port.name] = found.mapped();
  }
}

void check_graph_output(const Options& options, int rank) {
  if (options.output.empty()) return;
  const std::filesystem::path output = runtime::for_rank(options.output, rank);
  weights::require_tensor_file_name(output);
  std::error_code error;
  if (!std::filesystem::is_directory(std::filesystem::absolute(output).parent_path(), error))
    throw InputError("cannot write {}: its folder does not exist", output.string());
  for (const std::filesystem::path& input : options.inputs) {
    if (std::filesystem::equivalent(runtime::for_rank(input, rank), output, error))
      throw InputError("-o would overwrite the input {}", output.string());
  }
}

void write_graph_outputs(const std::string& path, const models::OnnxModel& model,
                         const std::vector<runtime::GraphArray>& outputs) {
  weights::NamedTensors tensors;
  for (size_t at = 0; at < outputs.size(); ++at)
    tensors[model.outputs[at].name] = {outputs[at].dtype, outputs[at].shape, outputs[at].data};
  weights::write_tensor_file(path, tensors);
}

std::string kernel_time_table(const std::vector<engine::KernelTime>& times) {
  double total = 0;
  for (const engine::KernelTime& time : times) total += time.microseconds;
  std::string table = fmt::format("{:>12} {:>6} {:>9}  kernel", "microseconds", "share", "launches");
  for (const engine::KernelTime& time : times)
    table += fmt::format("\n{:>12.1f} {:>5.1f}% {:>9}  {}", time.microseconds,
                         100 * time.microseconds / total, time.launches, time.label);
  return table;
}

}  // namespace

int run_graph(const dist::World& world, const Options& options) {
  dist::HostGroup& ranks = world.ranks();
  const runtime::RuntimeConfig& config = options.config;
  const std::string output = runtime::for_rank(options.output, ranks.rank());
  const bool writes = !output.empty() && (ranks.rank() == 0 || output != options.output);
  runtime::GraphArrays inputs;
  dist::run_together(ranks, [&] {
    if (writes) check_graph_output(options, ranks.rank());
    inputs = read_graph_inputs(options, ranks.rank());
  });

  const auto begun = std::chrono::steady_clock::now();
  runtime::GraphRunner runner({config.model.name, std::nullopt, config.device, config.model.dtype}, world);
  restore_leading_slashes(inputs, runner.model());
  const std::vector<runtime::GraphArray> outputs = runner.run(inputs);
  const std::vector<std::string> summaries =
      dist::gather_texts(ranks, dist::name_rank(ranks.rank()) + ": " + runner.summary());
  dist::run_on_first(ranks, [&] {
    runtime::say(fmt::format("infer_dist {}: {} ({}) on {}", runtime::program_version(),
                             quote(config.model.name),
                             runtime::count_of(std::ssize(runner.model().nodes), "node"),
                             runtime::count_of(ranks.size(), "rank")));
    for (const std::string& note : runner.placement().notes) runtime::say(note);
    for (const std::string& summary : summaries) runtime::say("  " + summary);
    runtime::say(fmt::format("loaded, compiled and ran it in {:.1f} s", runtime::seconds_since(begun)));
    if (!config.dump_graph.empty()) write_in_place(config.dump_graph, runner.last_plan().dump());
  });
  dist::run_together(ranks, [&] {
    if (writes) write_graph_outputs(output, runner.model(), outputs);
  });

  if (options.repeat > 0) {
    const nlohmann::json result = {{"runs", options.repeat},
                                   {"milliseconds", 1000 * runner.repeat(options.repeat)}};
    dist::run_on_first(ranks, [&] { print_result(result.dump() + "\n"); });
  }
  if (options.profile) {
    const std::vector<engine::KernelTime> times = runner.profile();
    dist::run_on_first(ranks, [&] { runtime::say(kernel_time_table(times)); });
  }
  return exit_code::complete;
}

}  // namespace infer_dist::launcher
