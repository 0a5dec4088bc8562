#pragma once

#include "text/jinja/arena.h"
#include "text/jinja/syntax.h"

namespace infer_dist::jinja {

// A Jinja template, as transformers sets Jinja up for chats. docs/chat.md lists what is supported. Every
// failure is a TemplateError. Several threads may render one at once.
class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` are names and values in turn. They are only ever data. `now`, in seconds since 1970, is the
  // time that strftime_now shows. The output has spans for the strings that were marked in `arena`.
  Text render(Arena& arena, std::span<const Value> variables, int64_t now) const;

  // Whether the variable's name occurs in any expression.
  bool reads(std::string_view variable) const;
  // Whether the word occurs as a whole string or as an attribute's name, as a role or a message's key would.
  bool mentions(std::string_view word) const;

 private:
  Node root_;
};

}  // namespace infer_dist::jinja
