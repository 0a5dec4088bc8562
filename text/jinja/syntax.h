#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace infer_dist::jinja {

// With its text in quotes, and its children.
enum class NodeType {
  // Expressions
  constant,     // Node::constant
  string,       // "text"
  name,         // "name"
  local_name,   // "name", which an assignment hides from the template's variables
  list,         // items...
  tuple,        // items...
  dict,         // keys and values in turn
  attribute,    // "name" owner
  item,         // owner, key
  slice,        // owner, start, stop, step
  call,         // callee, arguments...
  filter,       // "name" subject, arguments...
  test,         // "name" subject, arguments...
  keyword,      // "name" value: an argument, or with "**" a dict of them
  sign,         // "-" or "+", operand
  negation,     // operand
  logic,        // "and" or "or", left, right
  arithmetic,   // "symbol" left, right
  comparison,   // first operand, then a `keyword` for each further one, named by its symbol
  conditional,  // value, condition, [other value]
  capture,      // a `scope`, whose output it is

  // What an assignment or a loop binds; a `tuple` of these unpacks
  target,            // "name"
  attribute_target,  // "attribute" namespace

  // Statements. An expression as a statement is printed.
  body,           // statements...
  scope,          // statements..., whose assignments end with it
  branch,         // conditions and bodies in turn, [the body of else]
  loop,           // target, iterable, condition, scope, the scope of else
  assignment,     // value, target
  macro,          // "name" a `keyword` for each parameter, whose value may be absent, then a scope
  leave_loop,     // break
  continue_loop,  // continue
};

struct Node {
  NodeType type;
  int line;
  std::string text;
  std::vector<Node> children;
  Value constant;
  int height = 1;  // of the tree below, which the parser bounds
};

// Gives a `scope`, or throws TemplateError.
Node parse_template(std::string_view source);

// Jinja finds names when it compiles: a scope that assigns to a name before it reads it hides the template's
// variable of that name from all scopes inside it, even from those that run before the assignment.
void mark_local_names(Node& root);

}  // namespace infer_dist::jinja
