#include "launcher/options.h"

#include <algorithm>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/format.h"
#include "launcher/command_table.h"
#include "launcher/table_flags.h"
#include "runtime/config/flag_parser.h"
#include "runtime/version.h"

namespace infer_dist::launcher {
namespace {

const CommandEntry& find_command(const std::string& word) {
  std::vector<std::string> names;
  for (const CommandEntry& entry : command_table()) {
    if (entry.name == word) return entry;
    names.emplace_back(entry.name);
  }
  throw InputError("unknown command {}{}", quote(word), runtime::suggest_name(word, names));
}

std::string help_text(const CommandEntry& command, const CLI::App& app) {
  std::string text = fmt::format("Example:\n  {}\n\n{}\n", command.example, command.summary);
  if (&command == &command_table().front()) {
    text += "Under mpirun or srun, the ranks share the work.\n\nOther commands, each with its own --help:\n";
    for (const CommandEntry& other : command_table().subspan(1))
      text += fmt::format("  infer_dist {:<10}{}\n", other.name, other.summary);
  }
  CLI::Formatter formatter;
  formatter.column_width(36);
  for (const std::string& heading : app.get_groups()) {
    const auto is_in_group = [&](const CLI::Option* option) { return option->get_group() == heading; };
    text += formatter.make_group(heading, false, app.get_options(is_in_group));
  }
  return text;
}

// Inputs, prompts and templates bypass CLI11, for two reasons. Its newer versions unescape "[[aabb]]" to
// "[ab]". And it keeps only the last of a repeated flag, which would silently drop some of the user's work.
void take_verbatim_values(const runtime::ParsedFlags& parsed, Options& options) {
  const std::vector<std::string> inputs = parsed.values_of("--input");
  options.inputs.assign(inputs.begin(), inputs.end());
  const std::vector<std::string> prompts = parsed.values_of("--prompt");
  if (prompts.size() > 1)
    throw InputError("--prompt can be given only once; put several prompts in a file for -i");
  if (!prompts.empty()) options.prompt = prompts.front();
  read_table_flags(parsed.words, options);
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
  const bool named = !arguments.empty() && !arguments.front().starts_with('-');
  const CommandEntry& command = named ? find_command(arguments.front()) : command_table().front();
  Options options{.command = command.command};

  CLI::App app;
  app.set_help_flag();  // removes it, so that it can come last in the help
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  command.add_flags(app, options);
  runtime::begin_group(app, "Help");
  app.set_help_flag("-h,--help", "Print this text");
  app.set_version_flag("--version", runtime::describe_versions,
                       "Print the versions of the program and its libraries");
  try {
    runtime::ParsedFlags parsed =
        runtime::parse_flags(app, arguments.subspan(named ? 1 : 0),
                             {.free_text_flags = {"--prompt"}, .positional_flag = command.positional_flag});
    take_verbatim_values(parsed, options);
    if (!options.api_key) options.flags = std::move(parsed.words);
    options.notes = std::move(parsed.notes);
  } catch (const CLI::CallForHelp&) {
    return {.command = Command::show_text, .text = help_text(command, app)};
  } catch (const CLI::CallForVersion& version) {
    return {.command = Command::show_text, .text = std::string(version.what()) + "\n"};
  }
  command.check_flags(options);
  return options;
}

}  // namespace infer_dist::launcher
