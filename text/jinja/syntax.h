#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

// The syntax tree of a template.

namespace infer_dist::text::jinja {

// The comment on each type shows a node's `text` in quotes, followed by its children.
enum class NodeType {
  // Expressions
  constant,     // Node::constant
  string,       // "text"
  name,         // "name"
  local_name,   // "name", which an assignment shadows; see mark_local_names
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
  capture,      // a `scope`, whose output is the value

  // The targets of an assignment or a loop. A `tuple` of these unpacks its value.
  target,            // "name"
  attribute_target,  // "attribute" namespace

  // Statements. An expression as a statement is printed.
  body,           // statements...
  scope,          // statements..., whose assignments are local to it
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
  int height = 1;  // the height of this subtree, which the parser limits
};

// Returns the root, a `scope` node, or throws TemplateError.
Node parse_template(std::string_view source);

// Changes the `name` nodes that an assignment shadows to `local_name`. Jinja resolves names at compile time:
// if a scope assigns to a name before reading it, the template's variable of that name is hidden in all
// nested scopes, even those that run before the assignment.
void mark_local_names(Node& root);

}  // namespace infer_dist::text::jinja
