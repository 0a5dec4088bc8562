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

void add_model_flags(CLI::App& app, ModelConfig& model);
void add_device_flags(CLI::App& app, DeviceConfig& device);
void add_timeout_flag(CLI::App& app, ParallelConfig& parallel);
// Precision, memory, speed, the device and the layout, with the timeout flag.
void add_engine_flags(CLI::App& app, RuntimeConfig& config);

void add_sampling_flags(CLI::App& app, frontend::DefaultFlags& defaults);
// The tokenizer and all of RequestConfig, with the sampling flags.
void add_request_flags(CLI::App& app, RuntimeConfig& config);

}  // namespace infer_dist::runtime
