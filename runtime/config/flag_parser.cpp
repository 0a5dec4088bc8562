#include "runtime/config/flag_parser.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/protocol/misspelling.h"
#include "runtime/config/vllm_flags.h"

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

int32_t parse_token_count(const std::string& flag, const std::string& text, int32_t most) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string suffix = text.substr(digits);
  const double unit = suffix.empty()  ? 1
                      : suffix == "k" ? 1e3
                      : suffix == "K" ? 1 << 10
                      : suffix == "m" ? 1e6
                      : suffix == "M" ? 1 << 20
                                      : 0;
  double number = 0;
  const bool is_number =
      std::from_chars(text.data(), text.data() + digits, number).ptr == text.data() + digits;
  // As in vLLM, only the decimal suffixes take a fraction, and the product is rounded down.
  const bool may_have_fraction = suffix == "k" || suffix == "m";
  const double count = std::floor(number * unit);
  if (!is_number || (!may_have_fraction && text.find('.') != std::string::npos) || count < 1 ||
      count > most) {
    throw InputError("{} must be a count from 1 to {}, such as 4096, 4K or 4.1k, not {}", flag, most,
                     quote(text));
  }
  return static_cast<int32_t>(count);
}

// Rewrites each flag as "--long-name=value". Joined to its flag, a value that looks like a flag cannot
// confuse CLI11.
class FlagRespeller {
 public:
  FlagRespeller(const CLI::App& app, std::span<const std::string> arguments, const FlagSyntax& syntax)
      : app_(app), rest_(arguments), syntax_(syntax) {}

  ParsedFlags run() {
    std::optional<std::string> positional;
    while (!rest_.empty()) {
      const std::string word = take_word();
      if (word.starts_with('-')) {
        read_flag(word);
      } else if (syntax_.positional_flag.empty() || std::exchange(positional, word)) {
        throw InputError("unexpected argument {}; see --help", quote(word));
      }
    }
    if (!positional) return std::move(parsed_);
    if (positional->empty() || !parsed_.values_of(syntax_.positional_flag).empty())
      throw InputError("unexpected argument {}; see --help", quote(*positional));
    parsed_.words.push_back(fmt::format("{}={}", syntax_.positional_flag, *positional));
    return std::move(parsed_);
  }

 private:
  std::string take_word() { return std::exchange(rest_, rest_.subspan(1)).front(); }
  bool bare_word_follows() const { return !rest_.empty() && !rest_.front().starts_with('-'); }

  // `attached` is "=value" if the flag's own word has its value, and else empty.
  std::string take_value(const std::string& flag, const std::string& attached) {
    const bool free_text = std::ranges::count(syntax_.free_text_flags, flag) > 0;
    if (attached.empty() && (rest_.empty() || (!free_text && rest_.front().starts_with("--"))))
      throw InputError("{} needs a value", flag);
    std::string value = attached.empty() ? take_word() : attached.substr(1);
    if (value.empty()) throw InputError("{} is empty", flag);
    return value;
  }

  void read_flag(const std::string& word) {
    const std::string given = word.substr(0, word.find('='));
    std::string name = given;
    std::ranges::replace(name, '_', '-');
    const std::string respelt = own_flag_name(name) + word.substr(given.size());
    const std::string flag = respelt.substr(0, respelt.find('='));
    const std::string attached = respelt.substr(flag.size());

    if (const CLI::Option* option = app_.get_option_no_throw(flag)) return read_own(*option, flag, attached);
    if (const std::optional<VllmFlag> foreign = find_vllm_flag(flag)) {
      // "--switch=false" is how a keyword argument that is False arrives from Python.
      const bool off = foreign->values == VllmFlag::Values::none && attached == "=false";
      return read_foreign(off ? find_vllm_flag("--no" + flag.substr(1)).value_or(*foreign) : *foreign,
                          attached);
    }
    const std::string without_key = own_flag_name(flag.substr(0, flag.find('.')));
    if (app_.get_option_no_throw(without_key) != nullptr)
      throw InputError("unknown flag {}; give {} one JSON object", quote(given), without_key);
    throw InputError("unknown flag {}{}", quote(given), suggest_name(given, known_flags()));
  }

  void read_own(const CLI::Option& option, const std::string& flag, const std::string& attached) {
    const std::string long_flag = "--" + option.get_lnames().front();
    if (option.get_expected_max() == 0) return parsed_.words.push_back(long_flag + attached);
    const std::string value = own_flag_value(long_flag, take_value(flag, attached), parsed_.notes);
    // vLLM takes lists for these two. A second key must neither be printed nor be taken for a model's name.
    if ((flag == "--api-key" || flag == "--served-model-name") && bare_word_follows())
      throw InputError("{} takes only one value, and no other word may follow that", flag);
    const bool integer = option.get_type_name().starts_with("INT");
    parsed_.words.push_back(fmt::format("{}={}", long_flag, integer ? plain_decimal(flag, value) : value));
  }

  void read_foreign(const VllmFlag& flag, const std::string& attached) {
    const bool has_value = flag.ignored && flag.values != VllmFlag::Values::none;
    parsed_.notes.push_back(flag.note_or_refuse(has_value ? take_value(flag.name, attached) : ""));
    while (flag.values == VllmFlag::Values::several && bare_word_follows()) take_word();
  }

  std::vector<std::string> known_flags() const {
    std::vector<std::string> names;
    for (const CLI::Option* option : app_.get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
    for (const VllmFlag& flag : vllm_flags()) names.push_back(flag.name);
    return names;
  }

  const CLI::App& app_;
  std::span<const std::string> rest_;
  const FlagSyntax& syntax_;
  ParsedFlags parsed_;
};

}  // namespace

void add_size(CLI::App& app, const std::string& name, std::optional<int32_t>& value, int32_t most,
              const std::string& help) {
  add_optional(app, name, value, help);
  app.get_option(name)->check(CLI::Range(1, most).description(""));
}

void add_token_count(CLI::App& app, const std::string& name, std::optional<int32_t>& value, int32_t most,
                     const std::string& help) {
  const auto take = [&value, name, most](const std::string& text) {
    if (text != "auto") value = parse_token_count(name, text, most);
  };
  app.add_option_function<std::string>(name, take, help)->type_name("COUNT");
}

void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& choices,
                const std::function<void(const std::string&)>& take, const std::string& help) {
  app.add_option_function<std::string>(name, take, help)->check(CLI::IsMember(choices));
}

std::vector<std::string> ParsedFlags::values_of(std::string_view flag) const {
  const std::string prefix = fmt::format("{}=", flag);
  std::vector<std::string> values;
  for (const std::string& word : words) {
    if (word.starts_with(prefix)) values.push_back(word.substr(prefix.size()));
  }
  return values;
}

ParsedFlags parse_flags(CLI::App& app, std::span<const std::string> arguments, const FlagSyntax& syntax) {
  ParsedFlags parsed = FlagRespeller(app, arguments, syntax).run();
  try {
    app.parse(std::vector(parsed.words.rbegin(), parsed.words.rend()));  // CLI11 takes them in reverse
  } catch (const CLI::Success&) {
    throw;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see --help", error.what());
  }
  return parsed;
}

std::string suggest_name(std::string_view given, std::span<const std::string> names) {
  constexpr size_t shortest_prefix = 4;
  const std::string typed = frontend::fold_name(given);
  std::string best;  // equally good names are joined by "or"
  // A typo beats a name that was only shortened or lengthened. After that, the longer common start wins.
  std::pair<bool, size_t> best_match{false, shortest_prefix};
  for (const std::string& name : names) {
    const std::string known = frontend::fold_name(name);
    const bool typo = known.size() > 1 && frontend::is_misspelling(typed, known);
    const auto common = static_cast<size_t>(std::ranges::mismatch(typed, known).in1 - typed.begin());
    if (!typo && common < std::min(typed.size(), known.size())) continue;
    const std::pair match(typo, common);
    if (match < best_match) continue;
    best = match == best_match && !best.empty() ? fmt::format("{} or {}", best, name) : name;
    best_match = match;
  }
  return best.empty() ? "; see --help" : fmt::format("; did you mean {}?", best);
}

}  // namespace infer_dist::runtime
