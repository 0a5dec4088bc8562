#pragma once

#include <nanobind/nanobind.h>

namespace infer_dist::python {

// Adds the class LLM, which infer_dist/llm.py wraps.
void bind_llm(nanobind::module_& module);

}  // namespace infer_dist::python
