#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Our conventions for flags, on top of CLI11. The program and the installed library share them.

namespace infer_dist::runtime {

// Each of these adds one flag to `app`, and parsing stores its value if it is given.
template <typename T>
void add_optional(CLI::App& app, const std::string& name, std::optional<T>& value, const std::string& help) {
  app.add_option_function<T>(name, [&value](const T& given) { value = given; }, help);
}
// The flag takes an integer from 1 to `most`.
void add_size(CLI::App& app, const std::string& name, std::optional<int32_t>& value, int32_t most,
              const std::string& help);
// The flag takes one of `choices`, which is passed to `take`.
void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& choices,
                const std::function<void(const std::string&)>& take, const std::string& help);

// Parses `arguments`, also in vLLM's spellings: underscores for dashes, and -tp, -pp and -dp. Returns them in
// their order, each as "--long-name" or "--long-name=value". A wrong one is an InputError. CLI11's exceptions
// for --help and --version pass through.
//
// A word that starts with "--" is never taken as the value of the flag before it, unless that flag is
// `free_text_flag`.
std::vector<std::string> parse_flags(CLI::App& app, std::span<const std::string> arguments,
                                     std::string_view free_text_flag = {});

}  // namespace infer_dist::runtime
