// Implements mark_local_names of syntax.h, which reproduces Jinja's compile-time scoping.

#include <map>

#include "text/jinja/syntax.h"

namespace infer_dist::text::jinja {
namespace {

struct Frame {
  const Frame* outer;
  std::map<std::string_view, bool> is_local;  // only names that no outer frame mentions
  std::vector<Node*> inner_scopes;

  // Returns whether the name is local, which its first mention decides.
  bool mention(std::string_view name, bool surely_assigns) {
    for (const Frame* frame = this; frame != nullptr; frame = frame->outer) {
      if (const auto found = frame->is_local.find(name); found != frame->is_local.end()) return found->second;
    }
    return is_local[name] = surely_assigns;
  }

  void visit(Node& node, bool surely_runs) {
    if (node.type == NodeType::scope) return inner_scopes.push_back(&node);
    if (node.type == NodeType::name && mention(node.text, false)) node.type = NodeType::local_name;
    if (node.type == NodeType::target || node.type == NodeType::macro) mention(node.text, surely_runs);
    // Skip a loop's target: it is bound in the loop's own scope, which is searched before any variable.
    for (Node& child : std::span(node.children).subspan(node.type == NodeType::loop ? 1 : 0)) {
      visit(child, surely_runs && node.type != NodeType::branch);
    }
  }
};

void mark_scope(Node& scope, const Frame* outer) {
  Frame frame{outer};
  for (Node& statement : scope.children) frame.visit(statement, true);
  for (Node* inner : frame.inner_scopes) mark_scope(*inner, &frame);
}

}  // namespace

void mark_local_names(Node& root) { mark_scope(root, nullptr); }

}  // namespace infer_dist::text::jinja
