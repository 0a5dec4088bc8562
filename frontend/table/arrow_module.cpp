#include "frontend/table/arrow_module.h"

#include <dlfcn.h>

#include "core/base/error.h"

namespace infer_dist::frontend {

const ArrowModule& arrow_module(std::string_view file) {
  static const ArrowModule* const loaded = [&] {
    // The program's RPATH has the library's folder. It is never unloaded.
    void* library = dlopen("libinfer_dist_arrow.so", RTLD_NOW | RTLD_LOCAL);
    void* entry = library == nullptr ? nullptr : dlsym(library, "infer_dist_arrow_module");
    if (entry == nullptr) {
      throw InputError(
          "{} needs Apache Arrow, which this build of infer_dist lacks ({}). CSV and JSON Lines work without "
          "it; docs/building.md says how to add it",
          file, dlerror());
    }
    return reinterpret_cast<decltype(&infer_dist_arrow_module)>(entry)();
  }();
  return *loaded;
}

}  // namespace infer_dist::frontend
