#include <nlohmann/json.hpp>

#include "text/jinja/access.h"
#include "text/jinja/json.h"

namespace infer_dist::text::jinja {
namespace {

// As in Python, a duplicate key keeps its first position and its last value.
std::vector<Value> without_repeated_keys(std::span<const Value> entries) {
  std::vector<Value> unique;
  std::map<std::string_view, size_t> places;
  for (size_t at = 0; at < entries.size(); at += 2) {
    const auto [place, is_new] = places.emplace(entries[at].text(), unique.size());
    if (is_new) unique.insert(unique.end(), 2, entries[at]);
    unique[place->second + 1] = entries[at + 1];
  }
  return unique;
}

// Builds a Value from the events of nlohmann's SAX parser.
class ValueBuilder {
 public:
  explicit ValueBuilder(Arena& arena) : arena_(arena) {}
  Value result() const { return values_.front(); }

  bool null() { return add({}); }
  bool boolean(bool truth) { return add(Value::boolean(truth)); }
  bool number_integer(int64_t number) { return add(Value::integer(number)); }
  bool number_unsigned(uint64_t number) {
    return number <= INT64_MAX ? number_integer(static_cast<int64_t>(number))
                               : add_huge(std::to_string(number));
  }
  bool number_float(double number, const std::string& text) {
    return text.find_first_of(".eE") == std::string::npos ? add_huge(text) : add(Value::real(number));
  }
  bool string(const std::string& text) { return add(arena_.keep(text)); }
  bool key(const std::string& text) { return string(text); }
  bool start_array(size_t /*size*/) {
    // Push a placeholder for the list, which also charges the arena for each level of nesting.
    add({});
    starts_.push_back(values_.size());
    return true;
  }
  bool start_object(size_t size) { return start_array(size); }
  bool end_array() { return close(Kind::list, {open_items().begin(), open_items().end()}); }
  bool end_object() { return close(Kind::dict, without_repeated_keys(open_items())); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }
  static bool parse_error(size_t /*at*/, const std::string& /*token*/, const std::exception& /*error*/) {
    return false;
  }

 private:
  bool add(Value value) {
    arena_.push(values_, value);
    return true;
  }
  bool add_huge(const std::string& digits) { return add({Kind::huge_integer, arena_.keep(digits).text()}); }
  std::span<const Value> open_items() const { return std::span(values_).subspan(starts_.back()); }
  bool close(Kind kind, std::vector<Value> items) {
    values_.resize(starts_.back());
    starts_.pop_back();
    values_.back() = arena_.keep(kind, std::move(items));
    return true;
  }

  Arena& arena_;
  std::vector<Value> values_;   // the items of all the lists and objects that are open
  std::vector<size_t> starts_;  // for each open list or object, where its items begin in `values_`
};

}  // namespace

std::optional<Value> read_json(Arena& arena, std::string_view text) {
  ValueBuilder builder(arena);
  // Reject NUL by hand, since the parser would take it for the end of the text.
  if (text.find('\0') != std::string_view::npos || !nlohmann::json::sax_parse(text, &builder))
    return std::nullopt;
  return builder.result();
}

Value member_of(Arena& arena, Value object, std::string_view key) {
  const Value* found =
      object.is(Kind::dict) ? find_entry(arena, object.items(), Value::string(key)) : nullptr;
  return found != nullptr ? *found : Value();
}

}  // namespace infer_dist::text::jinja
