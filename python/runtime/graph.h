#pragma once

#include <nanobind/nanobind.h>

namespace infer_dist::python {

// Adds the classes behind infer_dist.Graph to the module.
void define_graph(nanobind::module_& module);

}  // namespace infer_dist::python
