#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json_node.h"

namespace infer_dist::text {

// A whole JSON Schema: its draft, the targets of its references, and the paths for its error messages. The
// root must outlive it.
class SchemaDocument {
 public:
  explicit SchemaDocument(const JsonNode& root);

  // 3, 4, 6, 7, 2019 or 2020, from `$schema`. A schema that names none is of the latest.
  int draft() const { return draft_; }
  // The schema that a `$ref` keyword names. Throws GrammarError unless that lies in this document.
  const JsonNode& resolve(const JsonNode& reference);

  // A node's JSON pointer, in quotes.
  std::string path(const JsonNode& node) const;
  // Throws a GrammarError that says what the node must be, unless `holds`.
  void expect(bool holds, const JsonNode& node, std::string_view expected) const;
  const std::vector<JsonNode>& list(const JsonNode& keyword) const;
  const std::vector<JsonNode>& members(const JsonNode& keyword) const;

 private:
  // A schema with a URI of its own, against which the references inside it are resolved.
  using Resource = std::map<std::string, const JsonNode*>::const_iterator;

  void index(const JsonNode& node, Resource resource);
  const JsonNode* find(const std::string& uri, const std::string& fragment) const;

  const JsonNode& root_;
  int draft_ = 2020;
  // These are filled for the first reference.
  std::map<std::string, const JsonNode*> by_uri_;  // resources, and anchors as URI#name
  std::map<const JsonNode*, Resource> resource_of_reference_;
  size_t uri_bytes_ = 0;
};

}  // namespace infer_dist::text
