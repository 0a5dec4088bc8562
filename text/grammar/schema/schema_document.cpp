#include "text/grammar/schema/schema_document.h"

#include <utility>

#include "core/base/format.h"
#include "text/grammar/grammar_error.h"

namespace infer_dist::text {
namespace {

// Resolves a URI reference without a fragment against a base, as RFC 3986 does for the forms in use.
std::string join_uri(std::string_view base, std::string_view reference) {
  if (reference.empty()) return std::string(base);
  if (const size_t mark = reference.find_first_of(":/"); mark != reference.npos && reference[mark] == ':')
    return std::string(reference);
  const size_t host = base.find("//");
  const std::string_view origin = host == base.npos ? "" : base.substr(0, base.find('/', host + 2));
  if (reference.starts_with('/')) return fmt::format("{}{}", origin, reference);
  std::string_view folder = base.substr(origin.size());
  folder = folder.empty() && !origin.empty() ? "/" : folder.substr(0, folder.rfind('/') + 1);
  while (reference.starts_with("./") || reference.starts_with("../")) {
    if (reference[1] == '.' && folder.size() > 1)
      folder = folder.substr(0, folder.rfind('/', folder.size() - 2) + 1);
    reference.remove_prefix(reference.find('/') + 1);
  }
  return fmt::format("{}{}{}", origin, folder, reference);
}

// The parts before and from the `#`.
std::pair<std::string, std::string> split_uri(const std::string& uri) {
  const size_t mark = uri.find('#');
  return {uri.substr(0, mark), mark == uri.npos ? "#" : uri.substr(mark)};
}

}  // namespace

SchemaDocument::SchemaDocument(const JsonNode& root) : root_(root) {
  constexpr std::pair<std::string_view, int> drafts[] = {
      {"draft-03", 3}, {"draft-04", 4}, {"draft-06", 6}, {"draft-07", 7}, {"2019-09", 2019}};
  const JsonNode* declared = root.find("$schema");
  for (const auto& [name, draft] : drafts) {
    if (declared != nullptr && declared->text.find(name) != std::string::npos) draft_ = draft;
  }
}

void SchemaDocument::index(const JsonNode& node, Resource resource) {
  const auto text_of = [&](std::string_view keyword) {
    const JsonNode* found = node.find(keyword);
    return found != nullptr && found->kind == JsonNode::Kind::string ? &found->text : nullptr;
  };
  const auto add = [&](std::string uri) {
    // Each URI and each reference repeats its base, so the work could be quadratic in the document's size.
    uri_bytes_ += uri.size();
    if (uri.size() > 4096 || uri_bytes_ > 16 * max_grammar_bytes)
      throw GrammarError(GrammarError::Kind::too_large, "its ids are too long");
    return by_uri_.emplace(std::move(uri), &node).first;
  };
  for (const std::string_view keyword : {"$id", "id"}) {
    const std::string* id = text_of(keyword);
    if (id == nullptr) continue;
    const auto [uri, anchor] = split_uri(*id);
    if (!uri.empty()) {
      const auto named = add(join_uri(resource->first, uri));
      if (&node == &root_ || (keyword == "id") == (draft_ <= 4)) resource = named;
    }
    if (anchor.size() > 1) add(resource->first + anchor);
  }
  if (const std::string* anchor = text_of("$anchor")) add(resource->first + "#" + *anchor);
  if (const JsonNode* reference = node.find("$ref")) resource_of_reference_[reference] = resource;
  for (const JsonNode& child : node.children) index(child, resource);
}

const JsonNode* SchemaDocument::find(const std::string& uri, const std::string& fragment) const {
  const bool is_pointer = fragment == "#" || fragment.starts_with("#/");
  const auto found = by_uri_.find(is_pointer ? uri : uri + fragment);
  if (found == by_uri_.end()) return nullptr;
  return is_pointer ? found->second->follow(fragment) : found->second;
}

const JsonNode& SchemaDocument::resolve(const JsonNode& reference) {
  expect(reference.kind == JsonNode::Kind::string, reference, "a string");
  if (by_uri_.empty()) index(root_, by_uri_.emplace("", &root_).first);
  const auto [relative, fragment] = split_uri(reference.text);
  const std::string uri = join_uri(resource_of_reference_.at(&reference)->first, relative);
  if (const JsonNode* target = find(uri, fragment)) return *target;
  // Generated schemas often give every part an id, and still mean their pointers to start at the root.
  if (const JsonNode* target = relative.empty() ? find("", fragment) : nullptr) return *target;
  if (!by_uri_.contains(uri)) {
    throw GrammarError(GrammarError::Kind::unsupported,
                       "the reference {} at {} is not supported, since it leads to another document",
                       quote(reference.text), path(reference));
  }
  throw GrammarError(GrammarError::Kind::invalid, "the reference {} at {} leads nowhere",
                     quote(reference.text), path(reference));
}

std::string SchemaDocument::path(const JsonNode& node) const { return quote(root_.pointer_to(node)); }

void SchemaDocument::expect(bool holds, const JsonNode& node, std::string_view expected) const {
  if (!holds) throw GrammarError(GrammarError::Kind::invalid, "{} must be {}", path(node), expected);
}

const std::vector<JsonNode>& SchemaDocument::list(const JsonNode& keyword) const {
  expect(keyword.kind == JsonNode::Kind::array, keyword, "a list");
  return keyword.children;
}

const std::vector<JsonNode>& SchemaDocument::members(const JsonNode& keyword) const {
  expect(keyword.kind == JsonNode::Kind::object, keyword, "an object");
  return keyword.children;
}

}  // namespace infer_dist::text
