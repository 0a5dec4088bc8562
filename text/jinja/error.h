#pragma once

#include <utility>

#include "core/base/error.h"

namespace infer_dist::jinja {

class TemplateError : public InputError {
 public:
  enum class Cause {
    failed,       // as it would in Python
    unsupported,  // Python might have gone on
    limit,
  };

  template <typename... Args>
  TemplateError(Cause cause, fmt::format_string<Args...> format, Args&&... args)
      : InputError(format, std::forward<Args>(args)...), cause_(cause) {}

  Cause cause() const { return cause_; }
  TemplateError on_line(int line) const { return {cause_, "line {} of the template: {}", line, what()}; }

 private:
  Cause cause_;
};

[[noreturn]] void throw_error(TemplateError::Cause cause, fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(TemplateError::Cause::failed, format, fmt::make_format_args(args...));
}

// Says "... is not supported".
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(TemplateError::Cause::unsupported, format, fmt::make_format_args(args...));
}

}  // namespace infer_dist::jinja
