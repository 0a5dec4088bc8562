#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace infer_dist {

// A failure of the program or the machine: exit code 1.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A flag, model or input file that the user has to fix: exit code 2.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace infer_dist
