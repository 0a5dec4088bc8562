#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "engine/generator.h"

// --request-defaults and --system, which fill in what a request leaves out.

namespace infer_dist::frontend {

struct ModelContext;

// The object of --request-defaults.
class DefaultFields {
 public:
  // `flag` is a JSON object, or empty for none. Throws InputError for a member that is no request field.
  explicit DefaultFields(std::string_view flag);
  DefaultFields() : DefaultFields(std::string_view()) {}

  const nlohmann::json& object() const { return *object_; }
  bool empty() const;
  // Removes a field that is applied in another way.
  void erase(const std::string& name);
  // The object as JSON. The keys inside its values keep their order, which matters in a schema.
  std::string text() const;

  // Adds the fields that `body` lacks to it, and to `text`, which is its JSON.
  void fill(nlohmann::json& body, std::string& text) const;

 private:
  std::string_view text_of(const std::string& name) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::string text_;
};

// Puts a system message before the messages of `body` and of `text`, which is its JSON, unless they have one.
void add_system_message(nlohmann::json& body, std::string& text, const std::string& system);

// Tries the defaults on a short request, and throws InputError if they would fail every request.
void check_default_fields(const ModelContext& context, engine::GeneratorLimits limits);

}  // namespace infer_dist::frontend
