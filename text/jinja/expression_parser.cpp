#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "core/base/format.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"

namespace infer_dist::text::jinja {
namespace {

// These limits bound the stack depth of the parser, and of any code that walks the tree.
constexpr int deepest_nesting = 100;
constexpr int highest_tree = 400;

struct Precedence {
  NodeType type;
  std::array<std::string_view, 4> symbols;
};

// Lowest precedence first. As in Jinja, all operators are left-associative, even **.
constexpr Precedence precedences[] = {
    {NodeType::logic, {"or"}},
    {NodeType::logic, {"and"}},
    {NodeType::negation},
    {NodeType::comparison},
    {NodeType::arithmetic, {"+", "-"}},
    {NodeType::arithmetic, {"~"}},
    {NodeType::arithmetic, {"*", "/", "//", "%"}},
    {NodeType::arithmetic, {"**"}},
};

constexpr std::string_view comparison_symbols[] = {"==", "!=", "<", "<=", ">", ">=", "in"};

}  // namespace

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::take() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  const bool found = at(word);
  position_ += found ? 1 : 0;
  return found;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(word);
}

std::string ExpressionParser::expect_name() {
  if (peek().type != Token::Type::name) unexpected("a name");
  return take().text;
}

void ExpressionParser::unexpected(std::string_view expected) const {
  fail("expected {}, not {}", expected, peek().type == Token::Type::end ? peek().text : quote(peek().text));
}

Node ExpressionParser::make_constant(Value value) {
  return {.type = NodeType::constant, .line = peek().line, .constant = value};
}

void ExpressionParser::add(Node& parent, Node child) {
  if (child.height == highest_tree) {
    throw TemplateError(TemplateError::Cause::limit, "more than {} operations follow each other",
                        highest_tree);
  }
  parent.height = std::max(parent.height, child.height + 1);
  parent.children.push_back(std::move(child));
}

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) {
  if (++depth_ > deepest_nesting) {
    throw TemplateError(TemplateError::Cause::limit, "tags and brackets nest more than {} deep",
                        deepest_nesting);
  }
}

Node ExpressionParser::expression() {
  const Nesting nesting(*this);
  Node node = condition();
  while (accept("if")) {
    node = make(NodeType::conditional, "", std::move(node), condition());
    if (accept("else")) add(node, expression());
  }
  return node;
}

Node ExpressionParser::tuple(Node (ExpressionParser::*item)()) {
  Node first = (this->*item)();
  if (!at(",")) return first;
  Node node = make(NodeType::tuple, "", std::move(first));
  while (accept(",") && !at(")") && !at("}}") && !at("%}") && !at("in")) add(node, (this->*item)());
  return node;
}

Node ExpressionParser::target() {
  const Nesting nesting(*this);
  if (accept("(")) {
    Node node = tuple(&ExpressionParser::target);
    expect(")");
    return node;
  }
  Node node = primary();
  if (node.type != NodeType::name) fail("only names can be assigned to");
  if (accept(".")) return make(NodeType::attribute_target, expect_name(), std::move(node));
  node.type = NodeType::target;
  return node;
}

Node ExpressionParser::binary(size_t level) {
  if (level == std::size(precedences)) return filtered();
  const auto& [type, symbols] = precedences[level];
  if (type == NodeType::comparison) return comparison(level + 1);
  if (type == NodeType::negation && accept("not")) {
    const Nesting nesting(*this);
    return make(type, "", binary(level));
  }
  Node node = binary(level + 1);
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return at(symbol); })) {
    const std::string& symbol = take().text;
    node = make(type, symbol, std::move(node), binary(level + 1));
  }
  return node;
}

Node ExpressionParser::comparison(size_t level) {
  Node node = make(NodeType::comparison, "", binary(level));
  while (true) {
    const bool not_in = at("not") && at("in", 1) && accept("not");
    if (std::ranges::none_of(comparison_symbols, [&](std::string_view symbol) { return at(symbol); })) break;
    std::string symbol = (not_in ? "not " : "") + take().text;
    add(node, make(NodeType::keyword, std::move(symbol), binary(level)));
  }
  return std::move(node.children.size() == 1 ? node.children[0] : node);
}

Node ExpressionParser::filtered() {
  Node node = unary();
  while (true) {
    if (accept("|")) {
      node = filter(std::move(node));
    } else if (accept("is")) {
      node = test(std::move(node));
    } else {
      return node;
    }
  }
}

Node ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Nesting nesting(*this);
  std::string symbol = take().text;
  return make(NodeType::sign, std::move(symbol), unary());
}

Node ExpressionParser::primary() {
  if (accept("true") || accept("True")) return make_constant(Value::boolean(true));
  if (accept("false") || accept("False")) return make_constant(Value::boolean(false));
  if (accept("none") || accept("None")) return make_constant({});
  if (accept("[")) return collection(NodeType::list, "]");
  if (accept("{")) return collection(NodeType::dict, "}");
  if (accept("(")) {
    Node node = at(")") ? make(NodeType::tuple, "") : tuple();
    expect(")");
    return node;
  }
  if (at("varargs") || at("kwargs") || at("caller") || at("self")) refuse("the name {}", quote(peek().text));
  if (peek().type == Token::Type::name) return make(NodeType::name, take().text);
  if (peek().type != Token::Type::string) return number();
  Node node = make(NodeType::string, "");
  while (peek().type == Token::Type::string) node.text += take().text;
  return node;
}

Node ExpressionParser::number() {
  const bool whole = peek().type == Token::Type::integer;
  if (!whole && peek().type != Token::Type::real) unexpected("an expression");
  const std::string& text = take().text;
  if (const auto integer = spelled_number<int64_t>(text)) return make_constant(Value::integer(*integer));
  const auto real = spelled_number<double>(text);
  if (whole || !real) refuse("the number {}", quote(text));
  return make_constant(Value::real(*real));
}

Node ExpressionParser::collection(NodeType type, std::string_view closer) {
  Node node = make(type, "");
  while (!accept(closer)) {
    add(node, expression());
    if (type == NodeType::dict) {
      expect(":");
      add(node, expression());
    }
    if (!at(closer)) expect(",");
  }
  return node;
}

Node ExpressionParser::postfix(Node node) {
  while (true) {
    if (accept(".")) {
      node = peek().type == Token::Type::integer ? make(NodeType::item, "", std::move(node), number())
                                                 : make(NodeType::attribute, expect_name(), std::move(node));
    } else if (accept("[")) {
      node = subscript(std::move(node));
    } else if (at("(")) {
      node = with_arguments(make(NodeType::call, "", std::move(node)));
    } else {
      return node;
    }
  }
}

Node ExpressionParser::subscript(Node owner) {
  const auto bound = [&] { return at(":") || at("]") ? make_constant({}) : expression(); };
  Node node = make(NodeType::item, "", std::move(owner), at(":") ? bound() : expression());
  if (accept(":")) {
    node.type = NodeType::slice;
    add(node, bound());
    add(node, accept(":") ? bound() : make_constant({}));
  }
  expect("]");
  return node;
}

Node ExpressionParser::filter(Node subject) {
  return with_arguments(make(NodeType::filter, expect_name(), std::move(subject)));
}

Node ExpressionParser::test(Node subject) {
  const bool negated = accept("not");
  Node node = make(NodeType::test, expect_name(), std::move(subject));
  // A test's single argument needs no parentheses, as in `x is divisibleby 3`.
  const bool bare_argument =
      peek().type == Token::Type::symbol ? at("[") || at("{") : !at("else") && !at("or") && !at("and");
  if (bare_argument) {
    add(node, postfix(primary()));
  } else {
    node = with_arguments(std::move(node));
  }
  return negated ? make(NodeType::negation, "", std::move(node)) : std::move(node);
}

Node ExpressionParser::with_arguments(Node node) {
  if (!accept("(")) return node;
  while (!accept(")")) {
    if (at("*")) refuse("unpacking arguments with *");
    if (accept("**")) {
      add(node, make(NodeType::keyword, "**", expression()));
    } else if (at("=", 1) && peek().type == Token::Type::name) {
      std::string name = take().text;
      take();
      add(node, make(NodeType::keyword, std::move(name), expression()));
    } else if (node.children.back().type == NodeType::keyword) {
      unexpected("a keyword argument");
    } else {
      add(node, expression());
    }
    if (!at(")")) expect(",");
  }
  return node;
}

}  // namespace infer_dist::text::jinja
