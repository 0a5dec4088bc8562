#include "text/jinja/error.h"

namespace infer_dist::text::jinja {

void throw_error(TemplateError::Cause cause, fmt::string_view format, fmt::format_args args) {
  throw TemplateError(cause, "{}{}", fmt::vformat(format, args),
                      cause == TemplateError::Cause::unsupported ? " is not supported" : "");
}

}  // namespace infer_dist::text::jinja
