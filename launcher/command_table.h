#pragma once

#include <span>
#include <string_view>

#include "dist/world.h"
#include "launcher/options.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's own name
class App;
}

namespace infer_dist::launcher {

// One command of the program. A new one needs a value of Command, a row in command_table.cpp, and the three
// functions that the row names.
struct CommandEntry {
  Command command;
  std::string_view name;
  std::string_view summary;
  std::string_view example;          // opens the command's --help
  std::string_view positional_flag;  // the flag whose value may also stand alone; may be empty
  void (*add_flags)(CLI::App& app, Options& options);
  // Refuses flags that are valid one by one, but not together.
  void (*check_flags)(const Options& options);
  int (*run)(const dist::World& world, const Options& options);
};

// The first one also runs if no command is named.
std::span<const CommandEntry> command_table();

}  // namespace infer_dist::launcher
