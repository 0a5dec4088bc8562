#include "runtime/config/flag_parser.h"

#include <algorithm>
#include <charconv>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::runtime {
namespace {

// Checks an integer flag's value. CLI11 alone would read 010 as octal, and clamp a number that is too large.
std::string plain_decimal(const std::string& flag, const std::string& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    throw InputError("{} must be a signed 64-bit integer, not {}", flag, quote(text));
  return std::to_string(number);
}

// Rewrites each flag as "--long-name=value". Joined to its flag, a value that looks like a flag cannot
// confuse CLI11.
std::vector<std::string> respell(const CLI::App& app, std::span<const std::string> arguments,
                                 std::string_view free_text_flag) {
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
        i + 1 < arguments.size() && (flag == free_text_flag || !arguments[i + 1].starts_with("--"));
    if (equals == word.size() && !value_follows) throw InputError("{} needs a value", flag);
    const std::string value = equals < word.size() ? word.substr(equals + 1) : arguments[++i];
    if (value.empty()) throw InputError("{} is empty", flag);
    const bool integer = option->get_type_name().starts_with("INT");
    words.push_back(fmt::format("{}={}", long_flag, integer ? plain_decimal(flag, value) : value));
  }
  return words;
}

}  // namespace

void add_size(CLI::App& app, const std::string& name, std::optional<int32_t>& value, int32_t most,
              const std::string& help) {
  add_optional(app, name, value, help);
  app.get_option(name)->check(CLI::Range(1, most).description(""));
}

void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& choices,
                const std::function<void(const std::string&)>& take, const std::string& help) {
  app.add_option_function<std::string>(name, take, help)->check(CLI::IsMember(choices));
}

std::vector<std::string> parse_flags(CLI::App& app, std::span<const std::string> arguments,
                                     std::string_view free_text_flag) {
  std::vector<std::string> words = respell(app, arguments, free_text_flag);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them in reverse
  } catch (const CLI::Success&) {
    throw;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see --help", error.what());
  }
  return words;
}

}  // namespace infer_dist::runtime
