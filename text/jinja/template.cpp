#include "text/jinja/template.h"

#include <algorithm>

#include "core/base/format.h"
#include "text/jinja/access.h"
#include "text/jinja/call.h"
#include "text/jinja/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace infer_dist::text::jinja {
namespace {

constexpr size_t longest_template = 1 << 20;
// Jinja's immutable sandbox hides these methods. Templates written for other engines call them, so they get
// an error message of their own.
constexpr std::string_view mutating_methods[] = {"append",     "clear",   "extend", "insert",
                                                 "pop",        "popitem", "remove", "reverse",
                                                 "setdefault", "sort",    "update"};

struct Scope : Namespace {
  const Scope* outer = nullptr;
};

struct Macro : Object {
  const Node* definition = nullptr;
  const Scope* scope = nullptr;
};

// A statement's effect on the enclosing loop: none, continue or break.
enum class Flow { go_on, next_item, leave };

struct Renderer {
  Arena& arena;
  std::span<const Value> variables;
  int64_t now;
  int line = 1;  // the current source line, for error messages

  Scope& open_scope(const Scope* outer) {
    auto& scope = arena.make<Scope>();
    scope.outer = outer;
    return scope;
  }

  Value look_up(const Node& node, const Scope* scope) {
    const Value name = Value::string(node.text);
    for (; scope != nullptr; scope = scope->outer) {
      if (const Value* found = find_entry(arena, scope->entries, name)) return *found;
    }
    if (node.type == NodeType::local_name) return Value::undefined(node.text);
    if (const Value* found = find_entry(arena, variables, name)) return *found;
    return {is_function(node.text) ? Kind::function : Kind::undefined, node.text};
  }

  void bind(const Node& target, Value value, Scope& scope) {
    if (target.type == NodeType::target)
      return set_entry(arena, scope.entries, Value::string(target.text), value);
    if (target.type == NodeType::attribute_target) {
      const Value owner = evaluate(target.children[0], scope);
      if (!owner.is(Kind::name_space)) owner.reject("a namespace");
      return set_entry(arena, owner.object<Namespace>().entries, Value::string(target.text), value);
    }
    const std::vector<Value> items = items_of(arena, value);
    if (items.size() != target.children.size())
      fail("{} values do not fit {} names", items.size(), target.children.size());
    for (size_t index = 0; index < items.size(); ++index) bind(target.children[index], items[index], scope);
  }

  // Evaluates the arguments of a call, filter or test. The node's first child becomes the subject.
  Call gather_arguments(const Node& node, Scope& scope) {
    Call call{arena, node.text, evaluate(node.children[0], scope)};
    for (const Node& argument : std::span(node.children).subspan(1)) {
      if (argument.type != NodeType::keyword) {
        call.positional.push_back(evaluate(argument, scope));
        continue;
      }
      Value named = evaluate(argument.children[0], scope);
      if (argument.text != "**") named = arena.keep(Kind::dict, {Value::string(argument.text), named});
      if (!named.is(Kind::dict)) named.reject("a dict after **");
      for (const Value pair : pairs_of(named)) {
        const Value name = Value::string(pair.items()[0].as_string());
        if (find_entry(arena, call.keywords, name) != nullptr)
          fail("the argument {} is repeated", quote(name.text()));
        set_entry(arena, call.keywords, name, pair.items()[1]);
      }
    }
    line = node.line;
    return call;
  }

  Value capture(const Node& statements, Scope& scope) {
    Text output;
    execute(statements, scope, output);
    return arena.keep(std::move(output));
  }

  Value call_macro(const Macro& macro, Call& call) {
    const std::vector<Node>& parts = macro.definition->children;
    call.name = macro.definition->text;
    Scope& scope = open_scope(macro.scope);
    for (size_t index = 0; index + 1 < parts.size(); ++index) {
      const Node& parameter = parts[index];
      std::optional<Value> value = call.find(index, parameter.text);
      if (!value && !parameter.children.empty()) value = evaluate(parameter.children[0], scope);
      set_entry(arena, scope.entries, Value::string(parameter.text),
                value.value_or(Value::undefined(parameter.text)));
    }
    call.check_all_taken();
    return capture(parts.back(), scope);
  }

  Value invoke(Call call) {
    const Value callee = call.subject;
    if (callee.is(Kind::macro)) return call_macro(callee.object<Macro>(), call);
    if (callee.is(Kind::function)) {
      call.name = callee.text();
      return apply_function(std::move(call), now);
    }
    if (callee.is(Kind::undefined) && std::ranges::count(mutating_methods, callee.text()) > 0) {
      fail("it calls {}, and transformers lets no template change a list or a dict", quote(callee.text()));
    }
    if (!callee.is(Kind::method)) callee.reject("something to call");
    call.subject = callee.items()[0];
    call.name = callee.items()[1].text();
    return apply_method(std::move(call));
  }

  bool compare_all(const Node& node, Scope& scope) {
    Value left = evaluate(node.children[0], scope);
    for (const Node& link : std::span(node.children).subspan(1)) {
      const Value right = evaluate(link.children[0], scope);
      const bool negated = link.text == "not in";
      if (compare(arena, negated ? "in" : std::string_view(link.text), left, right) == negated) return false;
      left = right;
    }
    return true;
  }

  // Evaluates the node types that need the values of all their children.
  Value combine(const Node& node, std::vector<Value> operands) {
    line = node.line;
    switch (node.type) {
      case NodeType::list: return arena.keep(Kind::list, std::move(operands));
      case NodeType::tuple: return arena.keep(Kind::tuple, std::move(operands));
      case NodeType::dict: {
        std::vector<Value> entries;
        for (size_t at = 0; at < operands.size(); at += 2)
          set_entry(arena, entries, operands[at], operands[at + 1]);
        return arena.keep(Kind::dict, std::move(entries));
      }
      case NodeType::attribute: return attribute_of(arena, operands[0], node.text);
      case NodeType::item: return item_of(arena, operands[0], operands[1]);
      case NodeType::slice: return slice_of(arena, operands[0], operands[1], operands[2], operands[3]);
      case NodeType::negation: return Value::boolean(!operands[0].is_true());
      case NodeType::sign:
        if (!operands[0].is_number()) operands[0].reject("a number");
        return compute(arena, "*", operands[0], Value::integer(node.text == "-" ? -1 : 1));
      default: return compute(arena, node.text, operands[0], operands[1]);
    }
  }

  Value evaluate(const Node& node, Scope& scope) {
    const Arena::DepthGuard guard(arena);
    const std::vector<Node>& children = node.children;
    switch (node.type) {
      case NodeType::constant: return node.constant;
      case NodeType::string: return Value::string(node.text);
      case NodeType::name:
      case NodeType::local_name: return look_up(node, &scope);
      case NodeType::call: return invoke(gather_arguments(node, scope));
      case NodeType::filter: return apply_filter(gather_arguments(node, scope));
      case NodeType::test: return apply_test(gather_arguments(node, scope));
      case NodeType::comparison: return Value::boolean(compare_all(node, scope));
      case NodeType::capture: return capture(children[0], scope);
      case NodeType::logic: {
        const Value left = evaluate(children[0], scope);
        return left.is_true() == (node.text == "or") ? left : evaluate(children[1], scope);
      }
      case NodeType::conditional:
        if (evaluate(children[1], scope).is_true()) return evaluate(children[0], scope);
        return children.size() > 2 ? evaluate(children[2], scope) : Value::undefined(if_without_else);
      default: break;
    }
    std::vector<Value> operands;
    operands.reserve(children.size());
    for (const Node& child : children) operands.push_back(evaluate(child, scope));
    return combine(node, std::move(operands));
  }

  Flow run_loop(const Node& node, Scope& scope, Text& output) {
    const Node& target = node.children[0];
    auto& loop = arena.make<Loop>();
    loop.draw = [&, items = Iterator(arena, evaluate(node.children[1], scope)),
                 &own = open_scope(&scope)]() mutable {
      const Value* item = nullptr;
      while ((item = items.next()) != nullptr) {
        bind(target, *item, own);
        if (evaluate(node.children[2], own).is_true()) break;
      }
      return item;
    };
    // As in Jinja, `else` runs unless some iteration has reached the end of the body.
    bool reached_end = false;
    for (int64_t index = 0; loop.has(arena, index); ++index) {
      loop.index = index;
      Scope& pass = open_scope(&scope);
      set_entry(arena, pass.entries, Value::string("loop"), {Kind::loop, loop});
      bind(target, loop.items[index], pass);
      const Flow flow = execute(node.children[3], pass, output);
      if (flow == Flow::leave) break;
      reached_end = reached_end || flow == Flow::go_on;
    }
    return reached_end ? Flow::go_on : execute(node.children[4], scope, output);
  }

  Flow execute(const Node& node, Scope& scope, Text& output) {
    const Arena::DepthGuard guard(arena);
    const std::vector<Node>& children = node.children;
    line = node.line;
    switch (node.type) {
      case NodeType::body:
      case NodeType::scope: {
        Scope& inner = node.type == NodeType::scope ? open_scope(&scope) : scope;
        for (const Node& statement : children) {
          if (const Flow flow = execute(statement, inner, output); flow != Flow::go_on) return flow;
        }
        break;
      }
      case NodeType::branch:
        for (size_t at = 0; at < children.size(); at += 2) {
          if (at + 1 == children.size()) return execute(children[at], scope, output);
          if (evaluate(children[at], scope).is_true()) return execute(children[at + 1], scope, output);
        }
        break;
      case NodeType::loop: return run_loop(node, scope, output);
      case NodeType::leave_loop: return Flow::leave;
      case NodeType::continue_loop: return Flow::next_item;
      case NodeType::assignment: bind(children[1], evaluate(children[0], scope), scope); break;
      case NodeType::macro: {
        auto& macro = arena.make<Macro>();
        macro.definition = &node;
        macro.scope = &scope;
        set_entry(arena, scope.entries, Value::string(node.text), {Kind::macro, macro});
        break;
      }
      default: arena.append(output, to_text(arena, evaluate(node, scope)));
    }
    return Flow::go_on;
  }
};

bool has_node(const Node& node, NodeType type, std::string_view text) {
  return (node.type == type && node.text == text) ||
         std::ranges::any_of(node.children, [&](const Node& child) { return has_node(child, type, text); });
}

void for_each_node(const Node& node, const std::function<void(const Node&)>& visit) {
  visit(node);
  for (const Node& child : node.children) for_each_node(child, visit);
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > longest_template) {
    throw TemplateError(TemplateError::Cause::limit, "the template is longer than {}",
                        format_bytes(longest_template));
  }
  root_ = parse_template(source);
  mark_local_names(root_);
}

Text Template::render(Arena& arena, std::span<const Value> variables, int64_t now) const {
  Renderer renderer{arena, variables, now};
  Text output;
  try {
    renderer.execute(root_, renderer.open_scope(nullptr), output);
  } catch (const TemplateError& error) {
    throw error.on_line(renderer.line);
  }
  return output;
}

bool Template::reads(std::string_view variable) const { return has_node(root_, NodeType::name, variable); }

std::map<std::string, bool> Template::variables() const {
  std::map<std::string, bool> names;
  std::set<std::string> assigned;
  for_each_node(root_, [&](const Node& node) {
    if (node.type == NodeType::name) names[node.text] = !is_function(node.text);
    if (node.type == NodeType::target || node.type == NodeType::macro) assigned.insert(node.text);
    if (node.type == NodeType::loop) assigned.insert("loop");
    if (node.type != NodeType::macro) return;
    for (const Node& parameter : node.children) assigned.insert(parameter.text);
  });
  for (auto& [name, is_input] : names) is_input = is_input && !assigned.contains(name);
  return names;
}

std::set<std::string> Template::keys_of(std::string_view variable) const {
  std::set<std::string> keys;
  for_each_node(root_, [&](const Node& node) {
    if (node.type != NodeType::item) return;
    const Node& owner = node.children[0];
    const Node& key = node.children[1];
    if (owner.type == NodeType::name && owner.text == variable && key.type == NodeType::string)
      keys.insert(key.text);
  });
  return keys;
}

bool Template::mentions(std::string_view word) const {
  return has_node(root_, NodeType::string, word) || has_node(root_, NodeType::attribute, word);
}

}  // namespace infer_dist::text::jinja
