#pragma once

#include <filesystem>
#include <optional>

#include "frontend/table/arrow_module.h"
#include "frontend/table/row_reader.h"

// Tells the formats of table files apart.

namespace infer_dist::frontend {

// By the file's first bytes. Returns nullopt for a text file, and throws InputError for a format that is not
// read, such as a spreadsheet's own.
std::optional<ArrowSource::Format> find_arrow_format(const TableSource& source);

// Whether a text file holds JSON rather than CSV: by its ending, and else by its first character.
bool is_json_table(const TableSource& source);

bool names_parquet(const std::filesystem::path& output);

}  // namespace infer_dist::frontend
