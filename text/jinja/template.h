#pragma once

#include <map>
#include <set>
#include <string>

#include "text/jinja/arena.h"
#include "text/jinja/syntax.h"

namespace infer_dist::text::jinja {

// A parsed Jinja template, configured as transformers does for chats. docs/chat.md lists what is supported.
// Every failure is a TemplateError. Several threads may render one template at once.
class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` alternates names and values, which are never evaluated as template code. `now` is the time
  // for strftime_now, in seconds since 1970. The output has spans for the strings that were marked in
  // `arena`.
  Text render(Arena& arena, std::span<const Value> variables, int64_t now) const;

  // Whether the variable's name occurs in any expression.
  bool reads(std::string_view variable) const;
  // Whether the word occurs as a whole string literal or an attribute name, as a role or a message's key
  // would.
  bool mentions(std::string_view word) const;
  // The names that expressions read. Each maps to true if it can only be one of the caller's variables, and
  // to false if the template also assigns to it or has a function of that name.
  std::map<std::string, bool> variables() const;
  // The literal keys that the variable is indexed with, as in variable['key'].
  std::set<std::string> keys_of(std::string_view variable) const;

 private:
  Node root_;
};

}  // namespace infer_dist::text::jinja
