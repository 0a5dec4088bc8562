#pragma once

#include <functional>
#include <string>

namespace infer_dist {

// Returns a test, for any thread, of whether the user's side holds this process up: standard output or error
// is full, or `input` is a pipe or terminal that is open and silent. `input` is a path, "-", or empty for
// none.
std::function<bool()> make_held_up_test(const std::string& input);

}  // namespace infer_dist
