#include "text/stop_matcher.h"

#include <algorithm>
#include <utility>

namespace infer_dist::text {

StopTable::Stop::Stop(std::string stop) : text(std::move(stop)), border(text.size() + 1) {
  for (size_t i = 1; i < text.size(); ++i) border[i + 1] = extend(border[i], text[i]);
}

uint32_t StopTable::Stop::extend(uint32_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = border[length];
  return text[length] == byte ? length + 1 : 0;
}

StopTable::StopTable(std::span<const std::string> stops) {
  stops_.reserve(stops.size());
  for (const std::string& stop : stops) stops_.emplace_back(stop);
}

int64_t StopTable::table_bytes(std::span<const std::string> stops) {
  size_t bytes = 0;
  for (const std::string& stop : stops) bytes += sizeof(Stop) + stop.size() * (1 + sizeof(uint32_t));
  return static_cast<int64_t>(bytes);
}

bool StopTable::contains(std::string_view text) const {
  return std::ranges::find(stops_, text, &Stop::text) != stops_.end();
}

StopMatcher::StopMatcher(std::shared_ptr<const StopTable> table, bool keeps_stop)
    : table_(std::move(table)), keeps_stop_(keeps_stop), matched_(table_->stops_.size()) {}

std::string StopMatcher::push(std::string_view text) { return scan(text, false); }

std::string StopMatcher::push_hidden(std::string_view spelling) {
  const auto has_it = [&](const StopTable::Stop& stop) {
    return stop.text.find(spelling) != std::string::npos;
  };
  if (std::ranges::none_of(table_->stops_, has_it)) return {};
  hidden_.push_back({released_ + held_.size(), std::string(spelling)});
  return scan(spelling, true);
}

std::string StopMatcher::scan(std::string_view piece, bool is_hidden) {
  if (stopped()) return {};
  const size_t piece_begin = released_ + held_.size();
  if (!is_hidden) held_ += piece;

  size_t safe = released_ + held_.size();  // no stop string can begin before this
  size_t first_begin = SIZE_MAX, cut = 0;
  for (size_t index = 0; index < matched_.size(); ++index) {
    const StopTable::Stop& stop = table_->stops_[index];
    if (stop.text.empty()) continue;
    uint32_t& matched = matched_[index];
    size_t taken = 0;
    if (!is_hidden || stop.text.find(piece) != std::string::npos) {
      while (taken < piece.size() && matched < stop.text.size())
        matched = stop.extend(matched, piece[taken++]);
    }
    const size_t end = piece_begin + (is_hidden ? 0 : taken);
    const size_t begin = std::max(match_begin(index, end), released_);
    safe = std::min(safe, begin);
    if (matched == stop.text.size() && begin < first_begin) {
      first_begin = begin;
      cut = keeps_stop_ ? end : begin;
      match_ = index;
    }
  }

  if (stopped()) held_.resize(cut - released_);
  std::string text = held_.substr(0, (stopped() ? cut : safe) - released_);
  held_.erase(0, text.size());
  released_ += text.size();
  return text;
}

size_t StopMatcher::match_begin(size_t index, size_t end) const {
  size_t bytes = matched_[index];
  // The hidden tokens inside the match count towards its length, but take no room in the text.
  for (auto hidden = hidden_.rbegin(); hidden != hidden_.rend() && bytes > end - hidden->offset; ++hidden) {
    if (table_->stops_[index].text.find(hidden->spelling) == std::string::npos) continue;
    bytes -= std::min(bytes, end - hidden->offset + hidden->spelling.size());
    end = hidden->offset;
  }
  return end - bytes;
}

std::string StopMatcher::finish() {
  std::ranges::fill(matched_, 0);
  released_ += held_.size();
  return std::exchange(held_, {});
}

}  // namespace infer_dist::text
