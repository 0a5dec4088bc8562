#include "text/grammar/json_node.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "text/grammar/grammar_error.h"

namespace infer_dist::text {
namespace {

// Builds a JsonNode from the events of nlohmann's SAX parser.
class JsonNodeReader {
 public:
  explicit JsonNodeReader(JsonNode& root) : next_(&root) {}

  bool null() { return add(JsonNode::Kind::null, "null"); }
  bool boolean(bool value) { return add(JsonNode::Kind::boolean, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return add(JsonNode::Kind::number, std::to_string(value), value); }
  bool number_unsigned(uint64_t value) { return add(JsonNode::Kind::number, std::to_string(value), value); }
  bool number_float(double value, const std::string& text) {
    return add(JsonNode::Kind::number, text, value);
  }
  bool string(std::string& text) { return add(JsonNode::Kind::string, std::move(text)); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_array(size_t /*size*/) { return open(JsonNode::Kind::array); }
  bool start_object(size_t /*size*/) { return open(JsonNode::Kind::object); }
  bool end_array() { return end_object(); }
  bool end_object() {
    open_.pop_back();
    return true;
  }

  bool key(std::string& name) {
    JsonNode& object = *open_.back();
    const auto [found, is_new] = object.child_by_key.emplace(name, object.children.size());
    next_ = is_new ? &object.children.emplace_back() : &object.children[found->second];
    *next_ = {.key = std::move(name)};
    return true;
  }

  bool parse_error(size_t byte, const std::string& /*token*/, const std::exception& /*error*/) {
    throw GrammarError(GrammarError::Kind::invalid, "it is not JSON at byte {}", byte);
  }

 private:
  bool add(JsonNode::Kind kind, std::string text, long double number = 0) {
    if (!open_.empty() && open_.back()->kind == JsonNode::Kind::array) {
      next_ = &open_.back()->children.emplace_back();
    }
    next_->kind = kind;
    next_->text = std::move(text);
    next_->number = number;
    return true;
  }

  bool open(JsonNode::Kind kind) {
    if (std::ssize(open_) == max_grammar_nesting) {
      throw GrammarError(GrammarError::Kind::too_large, "it nests more than {} deep", max_grammar_nesting);
    }
    add(kind, "");
    open_.push_back(next_);
    return true;
  }

  JsonNode* next_;
  std::vector<JsonNode*> open_;
};

// Undoes a URI's escapes, such as %20.
std::string decode_fragment(std::string_view fragment) {
  std::string text;
  for (size_t at = 0; at < fragment.size(); ++at) {
    auto byte = static_cast<unsigned char>(fragment[at]);
    if (const char* digits = &fragment[at] + 1; byte == '%' && at + 2 < fragment.size()) {
      unsigned char escaped = 0;
      if (std::from_chars(digits, digits + 2, escaped, 16).ptr == digits + 2) {
        byte = escaped;
        at += 2;
      }
    }
    text += static_cast<char>(byte);
  }
  return text;
}

const JsonNode* child_at_step(const JsonNode& node, std::string step) {
  if (node.kind == JsonNode::Kind::array) {
    size_t index = node.children.size();
    const char* end = step.data() + step.size();
    const bool whole = std::from_chars(step.data(), end, index).ptr == end;
    return whole && index < node.children.size() ? &node.children[index] : nullptr;
  }
  std::string key;
  for (size_t at = 0; at < step.size(); ++at) {
    const bool escaped = step[at] == '~' && (step[at + 1] == '0' || step[at + 1] == '1');
    key += escaped ? "~/"[step[++at] - '0'] : step[at];
  }
  return node.find(key);
}

bool find_pointer(const JsonNode& from, const JsonNode& node, std::string& pointer) {
  if (&from == &node) return true;
  for (const JsonNode& child : from.children) {
    if (!find_pointer(child, node, pointer)) continue;
    const bool in_array = from.kind == JsonNode::Kind::array;
    pointer.insert(0, "/" + (in_array ? std::to_string(&child - from.children.data()) : child.key));
    return true;
  }
  return false;
}

}  // namespace

JsonNode JsonNode::parse(std::string_view json) {
  JsonNode root;
  JsonNodeReader reader(root);
  nlohmann::json::sax_parse(json, &reader);
  return root;
}

const JsonNode* JsonNode::find(std::string_view name) const {
  const auto found = child_by_key.find(name);
  return found == child_by_key.end() ? nullptr : &children[found->second];
}

const JsonNode* JsonNode::follow(std::string_view pointer) const {
  const std::string steps = decode_fragment(pointer);
  const JsonNode* node = this;
  for (size_t slash = 1; node != nullptr && slash < steps.size();) {
    const size_t next = steps.find('/', slash + 1);
    node = child_at_step(*node, steps.substr(slash + 1, next - slash - 1));
    slash = next;
  }
  return node;
}

std::string JsonNode::pointer_to(const JsonNode& node) const {
  std::string pointer;
  find_pointer(*this, node, pointer);
  return "#" + pointer;
}

std::string JsonNode::spelling(JsonSpacing spacing) const {
  if (kind == Kind::string) return spell_json_string(text);
  if (kind != Kind::array && kind != Kind::object) return text;
  std::string json = kind == Kind::array ? "[" : "{";
  const bool compact = spacing == JsonSpacing::compact;
  for (const JsonNode& child : children) {
    if (json.size() > 1) json += compact ? "," : ", ";
    if (kind == Kind::object) json += spell_json_string(child.key) + (compact ? ":" : ": ");
    json += child.spelling(spacing);
  }
  return json + (kind == Kind::array ? ']' : '}');
}

std::string JsonNode::canonical_spelling() const {
  if (kind == Kind::number && std::abs(number) < 0x1p64L) {
    if (number == std::floor(number)) return fmt::format("{}", static_cast<__int128>(number));
    std::array<char, 400> buffer;
    return {buffer.data(),
            std::to_chars(buffer.begin(), buffer.end(), static_cast<double>(number), std::chars_format::fixed)
                .ptr};
  }
  if (kind != Kind::array && kind != Kind::object) return spelling();
  std::string json = kind == Kind::array ? "[" : "{";
  const auto append = [&](const std::string& label, const JsonNode& child) {
    json.append(json.size() > 1 ? "," : "").append(label).append(child.canonical_spelling());
  };
  for (const auto& [name, index] : child_by_key) append(spell_json_string(name) + ":", children[index]);
  for (size_t index = 0; kind == Kind::array && index < children.size(); ++index) append("", children[index]);
  return json + (kind == Kind::array ? ']' : '}');
}

bool JsonNode::equals(const JsonNode& other) const {
  if (kind != other.kind || children.size() != other.children.size()) return false;
  if (kind == Kind::number) return number == other.number;
  for (size_t index = 0; index < children.size(); ++index) {
    const JsonNode* twin = kind == Kind::array ? &other.children[index] : other.find(children[index].key);
    if (twin == nullptr || !children[index].equals(*twin)) return false;
  }
  return text == other.text;
}

size_t JsonNode::size() const {
  size_t total = 1 + text.size();
  for (const JsonNode& child : children) total += child.key.size() + child.size();
  return total;
}

std::string spell_json_string(std::string_view text) { return nlohmann::json(text).dump(); }

}  // namespace infer_dist::text
