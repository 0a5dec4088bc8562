#pragma once

#include <span>
#include <string>

#include "runtime/config/config.h"

// The flags that fill a RuntimeConfig. They are here and not in launcher, because the installed library takes
// its settings as flags too.

namespace CLI {  // NOLINT(readability-identifier-naming): the library's own name
class App;
}

namespace infer_dist::runtime {

// Reads the flags of `run_session`: the model, request and engine groups below. A wrong one is an InputError.
RuntimeConfig parse_config(std::span<const std::string> flags);

// Each of the following adds a group of flags to `app`. Parsing stores their values in the second argument.
// The program's commands pick the groups that they need.

// Call this one first: it also lets a repeated flag override the earlier one.
void add_model_flags(CLI::App& app, ModelConfig& model);
// The flags that change how much memory a rank needs.
void add_memory_flags(CLI::App& app, RuntimeConfig& config);
void add_timeout_flag(CLI::App& app, ParallelConfig& parallel);
// The device and the layout, with the memory and timeout flags.
void add_engine_flags(CLI::App& app, RuntimeConfig& config);

void add_sampling_flags(CLI::App& app, frontend::DefaultFlags& defaults);
// The flags that replace the model's generation config and chat template.
void add_override_flags(CLI::App& app, RequestConfig& requests);
// All of RequestConfig, with the sampling and override flags.
void add_request_flags(CLI::App& app, RequestConfig& requests);

}  // namespace infer_dist::runtime
