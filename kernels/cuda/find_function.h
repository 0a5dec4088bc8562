#pragma once

#include <dlfcn.h>

#include "core/base/error.h"

namespace infer_dist::kernels {

// Points `function` at the function `name` of a library from dlopen. Throws an InputError if there is none.
template <typename Function>
void find_function(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) throw InputError("a library is too old or damaged: {}", dlerror());
}

}  // namespace infer_dist::kernels
