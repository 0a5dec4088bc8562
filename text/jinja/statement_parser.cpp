// Parses a template's tags, such as if, for, set and macro. It implements parse_template of syntax.h.

#include <algorithm>
#include <utility>

#include "core/base/format.h"
#include "text/jinja/error.h"
#include "text/jinja/expression_parser.h"

namespace infer_dist::text::jinja {
namespace {

class StatementParser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Node run() try { return statements(NodeType::scope, {}); } catch (const TemplateError& error) {
    throw error.on_line(peek().line);
  }

 private:
  // Parses up to the name of one of the tags in `ends`, or to the end of the source if `ends` is empty.
  Node statements(NodeType type, std::initializer_list<std::string_view> ends) {
    const Nesting nesting(*this);
    Node node = make(type, "");
    while (peek().type != Token::Type::end) {
      if (peek().type == Token::Type::text) {
        add(node, make(NodeType::string, take().text));
      } else if (accept("{{")) {
        add(node, tuple());
        expect("}}");
      } else {
        expect("{%");
        if (std::ranges::any_of(ends, [&](std::string_view end) { return at(end); })) return node;
        add(node, statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) unexpected(std::data(ends)[ends.size() - 1]);
    return node;
  }

  // Parses the "%}" of the opening tag, and then the block's statements.
  Node block(NodeType type, std::initializer_list<std::string_view> ends) {
    accept(":");
    expect("%}");
    return statements(type, ends);
  }

  // Parses a block that break and continue cannot leave, and consumes the name of its closing tag.
  Node closed_block(std::string_view end) {
    const bool in_loop = std::exchange(in_loop_, false);
    Node node = block(NodeType::scope, {end});
    in_loop_ = in_loop;
    take();
    return node;
  }

  Node statement() {
    if (accept("if")) return branch();
    if (accept("for")) return loop();
    if (accept("set")) return assignment();
    if (accept("macro")) return macro();
    if (accept("filter")) return filtered_block(true, "endfilter");
    if (accept("generation")) return closed_block("endgeneration");
    if (at("break") || at("continue")) {
      if (!in_loop_) fail("{} is not directly inside a loop", peek().text);
      return make(take().text == "break" ? NodeType::leave_loop : NodeType::continue_loop, "");
    }
    const std::string name = expect_name();
    if (name.starts_with("end") || name == "else" || name == "elif") fail("unexpected {}", quote(name));
    refuse("the tag {}", quote(name));
  }

  Node branch() {
    Node node = make(NodeType::branch, "");
    do {
      add(node, tuple(&ExpressionParser::condition));
      add(node, block(NodeType::body, {"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) add(node, block(NodeType::body, {"endif"}));
    take();
    return node;
  }

  Node loop() {
    Node node = make(NodeType::loop, "", tuple(&ExpressionParser::target));
    expect("in");
    add(node, tuple(&ExpressionParser::condition));
    add(node, accept("if") ? expression() : make_constant(Value::boolean(true)));
    if (at("recursive")) refuse("a recursive loop");
    const bool in_loop = std::exchange(in_loop_, true);
    add(node, block(NodeType::scope, {"else", "endfor"}));
    in_loop_ = in_loop;
    add(node, accept("else") ? block(NodeType::scope, {"endfor"}) : make(NodeType::scope, ""));
    take();
    return node;
  }

  Node assignment() {
    Node bound = tuple(&ExpressionParser::target);
    Node value = accept("=") ? tuple() : filtered_block(accept("|"), "endset");
    return make(NodeType::assignment, "", std::move(value), std::move(bound));
  }

  // Parses the block of {% filter %} or {% set %}. The filters come first in the source, so each gets a
  // placeholder subject, which is replaced once the block is parsed.
  Node filtered_block(bool has_filter, std::string_view end) {
    std::vector<Node> filters;
    for (; has_filter; has_filter = accept("|")) filters.push_back(filter(make_constant({})));
    Node node = make(NodeType::capture, "", closed_block(end));
    for (Node& outer : filters) {
      add(outer, std::move(node));
      outer.children.front() = std::move(outer.children.back());
      outer.children.pop_back();
      node = std::move(outer);
    }
    return node;
  }

  Node macro() {
    Node node = make(NodeType::macro, expect_name());
    expect("(");
    while (!accept(")")) {
      Node parameter = make(NodeType::keyword, expect_name());
      if (accept("=")) add(parameter, expression());
      add(node, std::move(parameter));
      if (!at(")")) expect(",");
    }
    add(node, closed_block("endmacro"));
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse_template(std::string_view source) { return StatementParser(source).run(); }

}  // namespace infer_dist::text::jinja
