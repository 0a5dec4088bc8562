#pragma once

#include <string>
#include <string_view>

namespace infer_dist {

// Throws an InputError with the remedy if the first line of the input `name` shows that it is a table, an
// archive or something else that is not JSON. Otherwise each of its lines would get an error of its own.
void refuse_unsupported_format(const std::string& name, std::string_view first_line);

}  // namespace infer_dist
