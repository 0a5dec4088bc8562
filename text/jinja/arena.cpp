#include "text/jinja/arena.h"

#include <algorithm>

#include "core/base/format.h"
#include "text/jinja/error.h"

namespace infer_dist::text::jinja {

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

Arena::DepthGuard::DepthGuard(Arena& arena) : arena_(arena) {
  arena.step();
  if (arena.depth_ == arena.limits_.depth) {
    throw TemplateError(TemplateError::Cause::limit, "rendering nests more than {} deep", arena.depth_);
  }
  ++arena.depth_;
}

void Arena::mark(std::string_view text, size_t origin) {
  allocate(3 * sizeof(Span));  // about the size of a map node
  origins_.mark(text, origin);
}

void Arena::append(Text& text, std::string_view piece) {
  const std::vector<Span> spans = origins_.spans_of(piece);
  allocate(piece.size() + spans.size() * sizeof(Span));
  const size_t start = text.bytes.size();
  for (const Span span : spans) text.add_span({start + span.begin, start + span.end, span.origin});
  text.bytes += piece;
}

void Arena::append(Text& text, std::string_view piece,
                   const std::function<std::string(std::string_view)>& convert) {
  const std::string converted = convert(piece);
  const std::vector<Span> spans = origins_.spans_of(piece);
  allocate(converted.size() + spans.size() * sizeof(Span));
  // Maps increasing offsets in `piece` to offsets in `converted`, by converting the stretches between them.
  size_t read = 0;
  size_t written = 0;
  const auto advance_to = [&](size_t offset) {
    written += offset == piece.size() ? converted.size() : convert(piece.substr(read, offset - read)).size();
    written = std::min(written, converted.size());
    // Round up to a character boundary. Case mapping depends on neighbours, so a stretch alone may convert to
    // another length.
    while ((converted[written] & 0xc0) == 0x80) ++written;
    read = offset;
    return text.bytes.size() + written;
  };
  for (const Span span : spans) text.add_span({advance_to(span.begin), advance_to(span.end), span.origin});
  text.bytes += converted;
}

void Arena::push(std::vector<Value>& items, Value item) {
  allocate(sizeof(Value));
  items.push_back(item);
}

Value Arena::keep(std::string text) {
  allocate(sizeof(std::string) + text.size());
  return Value::string(texts_.emplace_front(std::move(text)));
}

Value Arena::keep(Text text) {
  const Value kept = keep(std::move(text.bytes));
  for (const Span span : text.spans) mark(kept.text().substr(span.begin, span.end - span.begin), span.origin);
  return kept;
}

Value Arena::keep(Kind kind, std::vector<Value> items) {
  allocate((items.size() + 1) * sizeof(Value));
  return {kind, lists_.emplace_front(std::move(items))};
}

void Arena::grow(std::string& kept, std::string_view piece) {
  const size_t start = kept.size();
  kept += piece;
  for (const Span span : origins_.spans_of(piece)) {
    mark(std::string_view(kept).substr(start + span.begin, span.end - span.begin), span.origin);
  }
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
    grow(*text, left);
  }
  // A string does not move while it grows within its capacity, so values that view its prefix stay valid.
  grow(*text, right);
  growing_.emplace(text->data() + text->size(), text);
  return Value::string(std::string_view(*text).substr(text->size() - length));
}

}  // namespace infer_dist::text::jinja
