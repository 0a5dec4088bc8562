#include "frontend/io/input_paths.h"

#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iterator>
#include <memory>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/file.h"
#include "frontend/io/compression.h"
#include "frontend/io/replace_file.h"

namespace infer_dist::frontend {
namespace {

using InputPaths = std::vector<std::filesystem::path>;

// Whether `path` is a side file of any job, or the output that an earlier run of this job has written.
bool belongs_to_a_job(const std::filesystem::path& path, const std::filesystem::path& output) {
  for (const std::string_view ending : {".meta.json", ".meta.json.tmp", ".partial", ".partial.sorted",
                                        ".results.zst", ".samples", ".samples.tmp", ".crashes", ".lock"}) {
    if (path.native().ends_with(ending)) return true;
  }
  std::error_code missing;
  return std::filesystem::equivalent(path, output, missing) && path_exists(output.string() + ".meta.json");
}

// Numbers in names count by their value, so part-2 comes before part-10, and a new shard comes last.
void sort_naturally(InputPaths& paths) {
  std::ranges::sort(paths, [](const std::filesystem::path& first, const std::filesystem::path& second) {
    return strverscmp(first.c_str(), second.c_str()) < 0;
  });
}

// The files that save_to_disk of the `datasets` library lists. Other .arrow files there are caches.
InputPaths files_of_saved_dataset(const std::filesystem::path& folder) try {
  InputPaths files;
  const auto state = nlohmann::json::parse(read_file(folder / "state.json"));
  for (const nlohmann::json& file : state.at("_data_files"))
    files.push_back(folder / file.at("filename").get<std::string>());
  return files;
} catch (const nlohmann::json::exception& error) {
  throw InputError("cannot read {}: {}", (folder / "state.json").string(), error.what());
}

InputPaths files_of_folder(const std::filesystem::path& folder, const std::filesystem::path& output) {
  if (path_exists(folder / "dataset_dict.json")) {
    throw InputError("{} holds the splits of a dataset; give the folder of each that you want, such as {}",
                     folder.string(), (folder / "train").string());
  }
  const bool from_datasets = path_exists(folder / "dataset_info.json");
  if (from_datasets && path_exists(folder / "state.json")) return files_of_saved_dataset(folder);

  constexpr std::string_view endings[] = {".arrow", ".csv",    ".feather", ".json",
                                          ".jsonl", ".ndjson", ".parquet", ".tsv"};
  InputPaths files;
  std::string kind;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const std::string ending = Compressor::inner_name(name).extension();
    if (name.starts_with('.') || name.starts_with('_') || belongs_to_a_job(entry, output)) continue;
    if (from_datasets && (ending != ".arrow" || name.starts_with("cache-"))) continue;
    if (entry.is_directory()) {
      throw InputError("{} has folders, such as {}; say which files to read with a pattern, as in -i '{}'",
                       folder.string(), name, (folder / "*" / "*.parquet").string());
    }
    if (std::ranges::count(endings, ending) == 0) continue;
    if (!kind.empty() && kind != ending) {
      throw InputError("{} has both {} and {} files; say which to read with a pattern, as in -i '{}'",
                       folder.string(), std::min(kind, ending), std::max(kind, ending),
                       (folder / ("*" + std::max(kind, ending))).string());
    }
    kind = ending;
    files.push_back(entry);
  }
  sort_naturally(files);
  return files;
}

InputPaths files_of_pattern(const std::filesystem::path& pattern, const std::filesystem::path& output) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  const auto aborts = [](const char* /*folder*/, int error) {
    return error == ENOENT || error == ENOTDIR ? 0 : 1;
  };
  const int status = glob(pattern.c_str(), GLOB_NOSORT, aborts, &found);
  if (status != 0 && status != GLOB_NOMATCH) throw InputError("cannot list a folder of {}", pattern.string());
  InputPaths matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  sort_naturally(matches);
  InputPaths files;
  for (const std::filesystem::path& match : matches) {
    if (std::filesystem::is_directory(match)) {
      std::ranges::copy(files_of_folder(match, output), std::back_inserter(files));
    } else if (!belongs_to_a_job(match, output)) {
      files.push_back(match);
    }
  }
  return files;
}

}  // namespace

InputPaths expand_inputs(std::span<const std::filesystem::path> inputs,
                         const std::filesystem::path& output) try {
  InputPaths paths;
  for (const std::filesystem::path& input : inputs) {
    std::error_code missing;
    const std::filesystem::file_status status = std::filesystem::status(input, missing);
    const bool is_folder = input != "-" && std::filesystem::is_directory(status);
    if (!is_folder &&
        (std::filesystem::exists(status) || input.native().find_first_of("*?[") == std::string::npos)) {
      paths.push_back(input);
      continue;
    }
    const InputPaths files = is_folder ? files_of_folder(input, output) : files_of_pattern(input, output);
    if (files.empty() && is_folder)
      throw InputError("the folder {} has no Parquet, Arrow, CSV, TSV or JSON files", input.string());
    if (files.empty()) throw InputError("no file matches {}", input.string());
    paths.insert(paths.end(), files.begin(), files.end());
  }
  return paths;
} catch (const std::filesystem::filesystem_error& error) {
  throw InputError("cannot read {}: {}", error.path1().string(), error.code().message());
}

}  // namespace infer_dist::frontend
