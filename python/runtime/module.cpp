// infer_dist._runtime, the native half of the package in python/infer_dist.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <exception>

#include "core/base/error.h"
#include "dist/agreement.h"
#include "python/runtime/graph.h"
#include "python/runtime/llm.h"
#include "python/runtime/ranks.h"
#include "runtime/version.h"
#include "text/utf8.h"

namespace infer_dist::python {
namespace {

// What the user has to fix is a ValueError, and any other failure a RuntimeError.
void translate_error(const std::exception_ptr& thrown, void*) {
  const auto raise = [](bool bad_input, const Error& error) {
    PyErr_SetString(bad_input ? PyExc_ValueError : PyExc_RuntimeError,
                    text::repair_utf8(error.what()).c_str());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const dist::SharedFailure& failure) {
    raise(failure.bad_input(), failure);
  } catch (const InputError& error) {
    raise(true, error);
  } catch (const Error& error) {
    raise(false, error);
  }
}

}  // namespace
}  // namespace infer_dist::python

NB_MODULE(_runtime, module) {
  using namespace infer_dist::python;
  nanobind::register_exception_translator(translate_error);
  module.attr("version") = infer_dist::runtime::program_version();
  module.def("leave_ranks", Ranks::leave_all);
  bind_llm(module);
  define_graph(module);
}
