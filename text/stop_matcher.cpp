#include "text/stop_matcher.h"

#include <algorithm>
#include <utility>

namespace infer_dist {

StopMatcher::Stop::Stop(std::string stop) : text(std::move(stop)), border(text.size() + 1) {
  for (size_t i = 1; i < text.size(); ++i) border[i + 1] = extend(border[i], text[i]);
}

size_t StopMatcher::Stop::extend(size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = border[length];
  return text[length] == byte ? length + 1 : 0;
}

StopMatcher::StopMatcher(std::span<const std::string> stops) {
  for (const std::string& stop : stops) stops_.emplace_back(stop);
}

std::string StopMatcher::push(std::string_view text) {
  if (stopped()) return {};
  const size_t first_new = held_.size();
  held_ += text;

  size_t cut = held_.size();
  size_t longest_beginning = 0;
  for (size_t index = 0; index < stops_.size(); ++index) {
    Stop& stop = stops_[index];
    if (stop.text.empty()) continue;
    size_t end = first_new;
    while (end < held_.size() && stop.matched < stop.text.size()) {
      stop.matched = stop.extend(stop.matched, held_[end++]);
    }
    longest_beginning = std::max(longest_beginning, stop.matched);
    if (stop.matched == stop.text.size() && end - stop.matched < cut) {
      cut = end - stop.matched;
      match_ = index;
    }
  }

  if (stopped()) held_.resize(cut);
  const size_t safe = stopped() ? cut : held_.size() - longest_beginning;
  std::string released = held_.substr(0, safe);
  held_.erase(0, safe);
  return released;
}

std::string StopMatcher::finish() {
  for (Stop& stop : stops_) stop.matched = 0;
  return std::exchange(held_, {});
}

}  // namespace infer_dist
