#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>

// How a job's input files become its requests.

namespace infer_dist::frontend {

struct ModelContext;

struct TableFlags {
  std::string row_template;  // Jinja, or @FILE. If it is empty, the inputs hold requests and are no tables.
  bool no_chat = false;
  std::string id_column;
};

struct InputOptions {
  int64_t limit = INT64_MAX;  // the input ends after this many requests
  TableFlags table;
  const ModelContext* model = nullptr;  // needed for a table; it must outlive the input
  std::filesystem::path output;         // the job's -o, if it has one
  std::FILE* log = nullptr;
};

}  // namespace infer_dist::frontend
