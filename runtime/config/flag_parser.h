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

// The flags that are added from now on appear under this heading in --help. A heading may be used again.
inline void begin_group(CLI::App& app, const std::string& heading) { app.option_defaults()->group(heading); }

// Each of these adds one flag to `app`, and parsing stores its value if it is given.
template <typename T>
void add_optional(CLI::App& app, const std::string& name, std::optional<T>& value, const std::string& help) {
  app.add_option_function<T>(name, [&value](const T& given) { value = given; }, help);
}
// The flag takes an integer from 1 to `most`.
void add_size(CLI::App& app, const std::string& name, std::optional<int32_t>& value, int32_t most,
              const std::string& help);
// The same with vLLM's suffixes: 4k is 4,000, and 4K is 4,096. "auto" leaves `value` unset.
void add_token_count(CLI::App& app, const std::string& name, std::optional<int32_t>& value, int32_t most,
                     const std::string& help);
// The flag takes one of `choices`, which is passed to `take`.
void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& choices,
                const std::function<void(const std::string&)>& take, const std::string& help);

struct FlagSyntax {
  // A word that starts with "--" is never taken as the value of the flag before it, except for these flags.
  std::vector<std::string_view> free_text_flags;
  // A word without a flag is the value of this one, as in `serve MODEL`. If empty, such a word is refused.
  std::string_view positional_flag;
};

struct ParsedFlags {
  // The flags in their order, each as "--long-name" or "--long-name=value". Ignored ones are left out.
  std::vector<std::string> words;
  std::vector<std::string> notes;  // for the log: which of vLLM's flags were ignored, and why

  // The values of each use of `flag`, such as "--input", exactly as they were given.
  std::vector<std::string> values_of(std::string_view flag) const;
};

// Parses `arguments`, also in vLLM's spellings; see vllm_flags.h. A wrong one is an InputError. CLI11's
// exceptions for --help and --version pass through.
ParsedFlags parse_flags(CLI::App& app, std::span<const std::string> arguments, const FlagSyntax& syntax = {});

// "; did you mean NAME?" for those of `names` that `given` most likely stands for, else "; see --help".
std::string suggest_name(std::string_view given, std::span<const std::string> names);

}  // namespace infer_dist::runtime
