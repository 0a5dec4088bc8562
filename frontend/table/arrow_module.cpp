#include "frontend/table/arrow_module.h"

#include <dlfcn.h>

#include <filesystem>

#include "core/base/error.h"
#include "frontend/io/replace_file.h"

namespace infer_dist::frontend {

const ArrowModule& arrow_module(std::string_view file) {
  static const ArrowModule* const loaded = [&] {
    // The library lies beside the program in a build folder, and in lib/infer_dist when installed. It is
    // never unloaded.
    constexpr std::string_view name = "libinfer_dist_arrow.so";
    const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    const std::filesystem::path path =
        existing_or(folder / name, folder.parent_path() / "lib/infer_dist" / name);
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library == nullptr ? nullptr : dlsym(library, "infer_dist_arrow_module");
    if (entry == nullptr) {
      throw InputError(
          "{} needs Apache Arrow, which this build of infer_dist lacks or cannot load ({}). CSV and JSON "
          "Lines work without "
          "it; docs/building.md says how to add it",
          file, dlerror());
    }
    return reinterpret_cast<decltype(&infer_dist_arrow_module)>(entry)();
  }();
  return *loaded;
}

}  // namespace infer_dist::frontend
