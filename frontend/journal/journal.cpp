#include "frontend/journal/journal.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/io/replace_file.h"
#include "frontend/job/id_set.h"
#include "frontend/protocol/hash.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view result_ending = "}\n";
constexpr std::string_view checksum_key = R"(,"checksum":")";
constexpr size_t journal_block_bytes = 1 << 20;

// The checksum member and closing brace, which replace a result's own "}\n" in the journal.
std::string checksum_ending(uint64_t checksum) {
  return fmt::format("{}{}\"{}", checksum_key, hash_text(checksum), result_ending);
}

void append_with_checksum(std::string& text, std::string_view result) {
  text += result.substr(0, result.size() - result_ending.size());
  text += checksum_ending(result_checksum(result));
}

struct FoundResult {
  ResultSummary summary;
  int64_t offset = 0;
  int64_t end = 0;
};

}  // namespace

Journal::Recovery Journal::recover(JobInput& input, Errors errors,
                                   const std::optional<LengthRetry>& length_retry) {
  recovered_.assign(input.digest().last_line + 1, false);
  // Lines whose kept result is an error. Such a line may well repeat an earlier one's id.
  std::vector<bool> failed(recovered_.size());
  Recovery recovery;
  // Sums of hashes compare the (id, line) pairs of results and requests in any order, without storing them.
  uint64_t result_sum = 0;
  uint64_t request_sum = 0;
  bool beyond_input = false;
  const auto accept = [&](const FoundResult& found) {
    const ResultSummary& result = found.summary;
    beyond_input = beyond_input || result.line < 1 || result.line >= std::ssize(recovered_);
    if (beyond_input || recovered_[result.line]) return;
    recovered_[result.line] = true;
    failed[result.line] = result.counts.failed() > 0;
    entries_.push_back({result.line, found.offset});
    counts_ += result.counts;
    result_sum += stable_hash(result.id, result.line);
    recovery.context_used = std::max(recovery.context_used, result.context_used);
    end_ = std::max(end_, found.end);
  };

  // Hold back the result with the highest line number. If it is an invalid_json error, it may be for a torn
  // line, and is only kept if the input still has the same text there.
  std::optional<FoundResult> last;
  // With a LengthRetry, the results that were cut short also wait until their requests have been read.
  std::deque<Entry> cut;
  const int64_t size = file_.size();
  std::string text;
  for (int64_t end = 0; read_line(end, size, text); text.clear()) {
    const int64_t offset = std::exchange(end, end + std::ssize(text));
    std::optional<ResultSummary> result = strip_checksum(text) ? summarize_result(text) : std::nullopt;
    if (!result) {
      ++recovery.damaged_lines;
      continue;
    }
    recovery.hash += result_checksum(text);
    if (errors == Errors::drop && result->counts.failed() > 0) continue;
    if (length_retry && result->counts.finish_reasons.contains("length")) {
      cut.push_back({result->line, offset});
      continue;
    }
    std::optional<FoundResult> found = FoundResult{std::move(*result), offset, end};
    if (last && found->summary.line == last->summary.line) continue;
    if (!last || found->summary.line > last->summary.line) std::swap(found, last);
    if (found) accept(*found);
  }
  if (last && !last->summary.counts.errors.contains(std::string(error_codes::invalid_json)))
    accept(*std::exchange(last, std::nullopt));

  std::ranges::stable_sort(cut, {}, &Entry::line);
  const auto keep_or_drop_cut = [&](int64_t offset, const RequestLine& request) {
    std::string stored;
    read_line(offset, size, stored);
    const int64_t end = offset + std::ssize(stored);
    std::optional<ResultSummary> result = strip_checksum(stored) ? summarize_result(stored) : std::nullopt;
    if (!result) throw Error("{} was changed while it was read", file_.path().string());
    if (!length_retry->runs_again(*result, request)) return accept({std::move(*result), offset, end});
    ++recovery.dropped_cut_results;
  };

  const bool lines_may_change = errors == Errors::drop || length_retry;
  IdSet ids;
  std::optional<RequestLabel> duplicate;
  for (input.rewind(); const InputLine* line = input.peek(LineReader::wait_forever); input.pop()) {
    const bool held_back = last && last->summary.line == line->number;
    if (!recovered(line->number) && !held_back && !lines_may_change) continue;
    const RequestLine request(*line);
    const RequestLabel& label = request.label();
    if (held_back && last->summary.id == result_id(label)) accept(*std::exchange(last, std::nullopt));
    for (; !cut.empty() && cut.front().line == label.line; cut.pop_front())
      keep_or_drop_cut(cut.front().offset, request);
    const bool answered = recovered(label.line);
    if (answered) request_sum += stable_hash(result_id(label), label.line);
    if (lines_may_change && request.claims_id() && !ids.insert(label.custom_id) && answered &&
        !failed[label.line])
      duplicate = label;
  }
  recovery.dropped_torn_line = last.has_value();
  recovery.fits_input = !beyond_input && cut.empty() && result_sum == request_sum;
  if (duplicate && recovery.fits_input) {
    throw InputError("line {} of {} has its result, but an earlier line now has its id {} too",
                     duplicate->line, input.names(), quote(duplicate->custom_id));
  }
  return recovery;
}

void Journal::append(const ResultLine& result) {
  std::string text;
  append_with_checksum(text, result.text);
  file_.write_at(end_, text.data(), std::ssize(text));
  entries_.push_back({result.line, end_});
  end_ += std::ssize(text);
  counts_ += result.counts;
}

void Journal::move_to(const std::filesystem::path& path, const std::filesystem::path& temporary,
                      const std::filesystem::path& like) {
  int64_t written = 0;
  replace_file(path, temporary, like, [&](const File& file) {
    std::string block;
    for (Entry& entry : entries_) {
      append_with_checksum(block, result_at(std::exchange(entry.offset, written + std::ssize(block))));
      if (block.size() < journal_block_bytes && &entry != &entries_.back()) continue;
      file.write_at(written, block.data(), std::ssize(block));
      written += std::ssize(block);
      block.clear();
    }
  });
  file_ = File(path, File::Mode::update);
  checksums_ = Checksums::required;
  end_ = written;
}

uint64_t Journal::read_in_input_order(const std::function<void(std::string_view)>& take) {
  std::ranges::sort(entries_, {}, &Entry::line);
  uint64_t hash = 0;
  std::string block;
  for (const Entry& entry : entries_) {
    const std::string result = result_at(entry.offset);
    hash += result_checksum(result);
    block += result;
    if (block.size() < journal_block_bytes && &entry != &entries_.back()) continue;
    take(block);
    block.clear();
  }
  return hash;
}

std::string Journal::result_at(int64_t offset) const {
  std::string text;
  if (!read_line(offset, end_, text) || !strip_checksum(text)) {
    throw Error("{} was damaged while the job ran; the same command runs the lost requests again",
                file_.path().string());
  }
  return text;
}

bool Journal::strip_checksum(std::string& text) const {
  static const size_t ending_bytes = checksum_ending(0).size();
  const size_t at = text.size() - std::min(text.size(), ending_bytes);
  const std::string ending = text.substr(at);
  if (!ending.starts_with(checksum_key))
    return checksums_ == Checksums::optional && text.ends_with(result_ending);
  text.resize(at);
  text += result_ending;
  return ending == checksum_ending(result_checksum(text));
}

bool Journal::read_line(int64_t offset, int64_t file_size, std::string& text) const {
  for (int64_t wanted = 2048; offset < file_size; wanted = std::min<int64_t>(wanted * 2, 1 << 20)) {
    const size_t size = text.size();
    const int64_t count = std::min(wanted, file_size - offset);
    text.resize(size + count);
    file_.read_at(offset, text.data() + size, count);
    if (const size_t newline = text.find('\n', size); newline != std::string::npos) {
      text.resize(newline + 1);
      return true;
    }
    offset += count;
  }
  return false;
}

}  // namespace infer_dist::frontend
