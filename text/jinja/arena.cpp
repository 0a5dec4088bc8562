#include "text/jinja/arena.h"

#include "core/format.h"
#include "text/jinja/error.h"

namespace infer_dist::jinja {

void Arena::step(size_t count) {
  steps_ += static_cast<int64_t>(count);
  if (steps_ > limits_.steps) {
    throw TemplateError(TemplateError::Cause::limit, "rendering takes more than {} steps", limits_.steps);
  }
}

void Arena::allocate(size_t bytes) {
  bytes_ += static_cast<int64_t>(bytes);
  if (bytes_ > limits_.bytes) {
    throw TemplateError(TemplateError::Cause::limit, "rendering takes more than {}",
                        format_bytes(limits_.bytes));
  }
  step();
}

Arena::Level::Level(Arena& arena) : arena_(arena) {
  arena.step();
  if (arena.depth_ == arena.limits_.depth) {
    throw TemplateError(TemplateError::Cause::limit, "rendering nests more than {} deep", arena.depth_);
  }
  ++arena.depth_;
}

void Arena::append(std::string& text, std::string_view piece) {
  allocate(piece.size());
  text += piece;
}

void Arena::push(std::vector<Value>& items, Value item) {
  allocate(sizeof(Value));
  items.push_back(item);
}

Value Arena::keep(std::string text) {
  allocate(sizeof(std::string) + text.size());
  return Value::string(texts_.emplace_front(std::move(text)));
}

Value Arena::keep(Kind kind, std::vector<Value> items) {
  allocate((items.size() + 1) * sizeof(Value));
  return {kind, lists_.emplace_front(std::move(items))};
}

Value Arena::concatenate(std::string_view left, std::string_view right) {
  if (left.empty() || right.empty()) return Value::string(left.empty() ? right : left);
  const size_t length = left.size() + right.size();
  auto found = growing_.extract(left.data() + left.size());
  std::string* text = found ? found.mapped() : nullptr;
  if (text == nullptr || text->capacity() - text->size() < right.size()) {
    allocate(sizeof(std::string) + 2 * length);
    text = &texts_.emplace_front();
    text->reserve(2 * length);
    *text += left;
  }
  // Within its capacity a string stays in place, so the values that show its beginning stay valid.
  *text += right;
  growing_.emplace(text->data() + text->size(), text);
  return Value::string(std::string_view(*text).substr(text->size() - length));
}

}  // namespace infer_dist::jinja
