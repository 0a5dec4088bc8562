#include "text/jinja/origins.h"

#include <algorithm>

namespace infer_dist::text::jinja {

void Text::add_span(Span span) {
  if (!spans.empty() && spans.back().end == span.begin && spans.back().origin == span.origin) {
    spans.back().end = span.end;
  } else if (span.begin < span.end) {
    spans.push_back(span);
  }
}

void Origins::mark(std::string_view text, size_t origin) {
  if (text.empty()) return;
  const auto begin = reinterpret_cast<uintptr_t>(text.data());
  by_end_.try_emplace(begin + text.size(), Span{begin, begin + text.size(), origin});
}

std::vector<Span> Origins::spans_of(std::string_view text) const {
  std::vector<Span> spans;
  const auto begin = reinterpret_cast<uintptr_t>(text.data());
  const uintptr_t end = begin + text.size();
  uintptr_t done = begin;
  for (auto next = by_end_.upper_bound(begin); done < end && next != by_end_.end(); ++next) {
    const Span& marked = next->second;
    if (marked.begin >= end) break;
    spans.push_back({std::max(marked.begin, done) - begin, std::min(marked.end, end) - begin, marked.origin});
    done = marked.end;
  }
  return spans;
}

}  // namespace infer_dist::text::jinja
