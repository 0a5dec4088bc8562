#pragma once

#include <CLI/CLI.hpp>
#include <span>
#include <string>

#include "launcher/options.h"

// The flags that make requests from a table's rows, or fill in what requests leave out. A job and `plan` take
// them, and docs/tables.md describes them.

namespace infer_dist::launcher {

void add_table_flags(CLI::App& app, Options& options);

// Call it after parsing, with the words that parse_flags has returned. Throws InputError if the flags do not
// go together.
void read_table_flags(std::span<const std::string> words, Options& options);

}  // namespace infer_dist::launcher
