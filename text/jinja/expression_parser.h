#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace infer_dist::text::jinja {

// A recursive descent parser for Jinja expressions. It also provides the token cursor for the statement
// parser.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source) : tokens_(tokenize(source)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  // `at`, `accept` and `expect` match a name or a symbol.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void unexpected(std::string_view expected) const;

  // Makes a node on the current source line.
  template <typename... Children>
  Node make(NodeType type, std::string text, Children... children) {
    Node node{type, peek().line, std::move(text)};
    (add(node, std::move(children)), ...);
    return node;
  }
  Node make_constant(Value value);
  static void add(Node& parent, Node child);

  // Held by each recursive function, to limit the nesting depth.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  Node expression();
  // An expression without a top-level `a if b else c`.
  Node condition() { return binary(0); }
  // Parses one `item`, or a tuple of them if a comma follows.
  Node tuple(Node (ExpressionParser::*item)() = &ExpressionParser::expression);
  Node target();
  // Parses the filter after a `|`.
  Node filter(Node subject);

 private:
  Node binary(size_t level);
  Node comparison(size_t level);
  Node filtered();
  Node unary();
  Node primary();
  Node number();
  Node collection(NodeType type, std::string_view closer);
  Node postfix(Node node);
  Node subscript(Node owner);
  Node test(Node subject);
  Node with_arguments(Node node);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace infer_dist::text::jinja
