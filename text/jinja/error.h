#pragma once

#include <utility>

#include "core/base/error.h"

// The error of parsing or rendering a template, and shorthands for throwing it.

namespace infer_dist::text::jinja {

class TemplateError : public InputError {
 public:
  enum class Cause {
    failed,       // Python's Jinja would fail too
    unsupported,  // Python's Jinja might succeed, but we do not implement this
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

// Throws an `unsupported` error, with " is not supported" appended to the message.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(TemplateError::Cause::unsupported, format, fmt::make_format_args(args...));
}

}  // namespace infer_dist::text::jinja
