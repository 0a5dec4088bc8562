#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <sstream>

#include "core/base/file.h"
#include "tests/support/scratch_folder.h"

namespace infer_dist {
namespace {

// For each source file, by its path from the root: what it includes.
using IncludeMap = std::map<std::string, std::vector<std::string>>;

const std::map<std::string, std::set<std::string>> may_include = {
    {"core", {}},
    {"kernels", {"core"}},
    {"dist", {"core"}},
    {"weights", {"core"}},
    {"models", {"core"}},
    {"text", {"core"}},
    {"engine", {"core", "kernels", "dist", "weights", "models"}},
    {"frontend", {"core", "text", "engine"}},
    {"python", {"core", "kernels", "dist", "weights", "models", "text", "engine", "frontend", "runtime"}},
    {"runtime", {"core", "kernels", "dist", "weights", "models", "text", "engine", "frontend"}},
    {"launcher", {"core", "kernels", "dist", "weights", "models", "text", "engine", "frontend", "runtime"}}};

std::string top_folder(const std::string& path) { return path.substr(0, path.find('/')); }

IncludeMap read_includes(const std::filesystem::path& root) {
  IncludeMap includes;
  for (const auto& [folder, allowed] : may_include) {
    if (!exists(root / folder)) continue;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root / folder)) {
      if (!entry.is_regular_file()) continue;
      std::vector<std::string>& included = includes[entry.path().lexically_relative(root).string()];
      std::istringstream lines(read_file(entry.path()));
      for (std::string line; std::getline(lines, line);) {
        std::erase(line, ' ');
        constexpr size_t start = sizeof "#include";  // past the quote or bracket
        if (line.starts_with("#include\"") || line.starts_with("#include<"))
          included.push_back(line.substr(start, line.find_first_of("\">", start) - start));
      }
    }
  }
  return includes;
}

// A header of CUDA, NCCL, MPI or HDF5 that `header` brings in, however indirectly. Empty if there is none.
std::string vendor_header_behind(const IncludeMap& includes, const std::string& header) {
  constexpr std::array prefixes = {"cuda",     "cublas", "cudnn", "cub/", "cute/",
                                   "cutlass/", "nccl",   "mpi.h", "hdf5", "H5"};
  std::set<std::string> seen;
  for (std::vector<std::string> pending = {header}; !pending.empty();) {
    std::string next = std::move(pending.back());
    pending.pop_back();
    if (std::ranges::any_of(prefixes, [&](const char* prefix) { return next.starts_with(prefix); }))
      return next;
    if (seen.insert(next).second && includes.contains(next))
      std::ranges::copy(includes.at(next), std::back_inserter(pending));
  }
  return "";
}

std::vector<std::string> include_faults(const std::filesystem::path& root) {
  const IncludeMap includes = read_includes(root);
  std::vector<std::string> faults;
  for (const auto& [file, headers] : includes) {
    for (const std::string& header : headers) {
      const std::string target = top_folder(header);
      if (header.find("..") != std::string::npos) {
        faults.push_back(fmt::format("{} climbs to {}", file, header));
      } else if (target == top_folder(file) || !is_regular_file(root / header)) {
        continue;
      } else if (!may_include.at(top_folder(file)).contains(target)) {
        faults.push_back(fmt::format("{} may not include {}", file, header));
      } else if (const std::string vendor = vendor_header_behind(includes, header); !vendor.empty()) {
        faults.push_back(fmt::format("{} gets {} from {}", file, vendor, header));
      }
    }
  }
  return faults;
}

TEST(Includes, FollowTheTableOfFolders) {
  for (const auto& [folder, allowed] : may_include)
    ASSERT_TRUE(std::filesystem::is_directory(folder)) << folder;
  EXPECT_THAT(include_faults(std::filesystem::current_path()), testing::IsEmpty());
}

// The project's headers that `file` includes, however indirectly.
std::set<std::string> headers_behind(const IncludeMap& includes, const std::string& file) {
  std::set<std::string> seen;
  for (std::vector<std::string> pending = includes.at(file); !pending.empty();) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    if (includes.contains(next) && seen.insert(next).second)
      std::ranges::copy(includes.at(next), std::back_inserter(pending));
  }
  return seen;
}

// So adding an op, or changing the graph or a backend, recompiles no other op's CUDA file.
TEST(Includes, GiveACudaFileOnlyTheOpsThatItRuns) {
  const IncludeMap includes = read_includes(std::filesystem::current_path());
  const auto defines_ops = [&](const std::string& header) {
    return header.starts_with("core/ops/") &&
           std::ranges::count(includes.at(header), "core/ir/op_rules.h") > 0;
  };
  int cuda_files = 0;
  for (const auto& [file, headers] : includes) {
    if (!file.ends_with(".cu")) continue;
    ++cuda_files;
    const std::set<std::string> behind = headers_behind(includes, file);
    for (const std::string& header : behind)
      EXPECT_FALSE(header == "core/ir/op.h" || header.starts_with("kernels/backends/"))
          << file << " gets " << header;
    // These kernels take most of the build's time.
    if (file.starts_with("kernels/attention/") || file.find("/hopper/") != std::string::npos) {
      EXPECT_EQ(std::ranges::count_if(behind, defines_ops), 0) << file;
    }
  }
  EXPECT_GT(cuda_files, 0);
}

// It recurses on the text's length, and a long prompt would overflow the stack.
TEST(Includes, LeaveOutTheStandardRegularExpressions) {
  for (const auto& [file, headers] : read_includes(std::filesystem::current_path()))
    EXPECT_THAT(headers, testing::Not(testing::Contains("regex"))) << file;
}

TEST(Includes, EachKindOfFaultIsFound) {
  const ScratchFolder root;
  const std::map<std::string, std::string> files = {
      {"core/a.h", "#include <vector>\n#  include <dist/outer.h>\n"},
      {"core/b.cpp", "#include \"../dist/outer.h\"\n#include \"tests/helper.h\"\n"},
      {"dist/inner.h", "#include <mpi.h>\n#include \"dist/outer.h\"\n"},
      {"dist/outer.h", "#include \"dist/inner.h\"  // a comment\n"},
      {"engine/c.cpp", "#include \"dist/outer.h\"\n"},
      {"tests/helper.h", ""}};
  for (const auto& [name, text] : files) {
    create_directories((root / name).parent_path());
    write_file_atomically(root / name, text);
  }
  EXPECT_THAT(include_faults(root.path()), testing::ElementsAre("core/a.h may not include dist/outer.h",
                                                                "core/b.cpp climbs to ../dist/outer.h",
                                                                "core/b.cpp may not include tests/helper.h",
                                                                "engine/c.cpp gets mpi.h from dist/outer.h"));
}

}  // namespace
}  // namespace infer_dist
