#include "frontend/journal/job_paths.h"

#include <system_error>
#include <utility>

#include "core/base/error.h"
#include "frontend/io/compression.h"
#include "frontend/io/replace_file.h"
#include "frontend/journal/output_file.h"
#include "frontend/table/table_format.h"

namespace infer_dist::frontend {
namespace {

// Resolves symbolic links. Renaming onto a link would replace the link instead of the file that the user
// meant.
std::filesystem::path follow_links(std::filesystem::path path) {
  // Give up after 40 links, as Linux does. The first use of the path then reports the loop.
  for (int links = 0; links < 40; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

}  // namespace

JobPaths::JobPaths(const std::filesystem::path& given_output)
    : name(given_output),
      output(follow_links(given_output)),
      journal(output.string() + ".partial"),
      sorted(output.string() + ".partial.sorted"),
      record(output.string() + ".meta.json"),
      samples(output.string() + ".samples"),
      lease(output.string() + ".lock"),
      crashes(output.string() + ".crashes") {}

JobPaths::JobPaths(const std::filesystem::path& given_output, const JobInput& input)
    : JobPaths(given_output) {
  if (input.table() != nullptr) place_results_beside_table();
  if (table.empty() || !names_parquet(name)) check_output_name(name);
  Compressor::check_support(output_name());
  for (const std::filesystem::path& path : {name, output, journal, sorted, record, samples, lease, crashes}) {
    const std::string* same = input.name_of(path);
    if (same == nullptr && path != name) same = input.name_of(path.string() + ".tmp");
    if (same != nullptr) throw InputError("the input {} is also the output {}", *same, path.string());
    if (path_exists(path) && !std::filesystem::is_regular_file(path)) {
      throw InputError("the output {} is not a regular file; without -o, results go to standard output",
                       path.string());
    }
  }
}

void JobPaths::place_results_beside_table() {
  table = std::exchange(output, output.string() + ".results.zst");
}

const std::filesystem::path& JobPaths::visible() const {
  return !table.empty() && (path_exists(table) || !path_exists(output)) ? table : output;
}

}  // namespace infer_dist::frontend
