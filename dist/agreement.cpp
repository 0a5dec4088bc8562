#include "dist/agreement.h"

#include <algorithm>

#include "dist/world.h"

namespace infer_dist::dist {
namespace {

constexpr char bad_input_mark = 'I';

// Runs `task`, and encodes the outcome: empty for success, or else a letter for the kind of error followed by
// its message.
std::string outcome_of(const std::function<void()>& task) {
  try {
    task();
    return "";
  } catch (const InputError& error) {
    return bad_input_mark + std::string(error.what());
  } catch (const std::exception& error) {
    return 'E' + cause_of(error);
  }
}

}  // namespace

std::vector<std::string> gather_texts(Communicator& group, std::string_view text) {
  const auto length = static_cast<int32_t>(text.size());
  std::vector<int32_t> lengths(group.size());
  group.all_gather(&length, lengths.data(), 1, DType::int32);
  const int64_t longest = std::ranges::max(lengths);

  std::vector<std::string> texts(group.size());
  if (longest == 0) return texts;
  std::string padded(text);
  padded.resize(longest);
  std::string all(longest * group.size(), '\0');
  group.all_gather(padded.data(), all.data(), longest, DType::uint8);
  for (int rank = 0; rank < group.size(); ++rank) texts[rank] = all.substr(rank * longest, lengths[rank]);
  return texts;
}

std::vector<int64_t> gather_counts(Communicator& group, int64_t count) {
  std::vector<int64_t> counts(group.size());
  group.all_gather(&count, counts.data(), sizeof count, DType::uint8);
  return counts;
}

std::string broadcast_text(Communicator& group, std::string text, int root) {
  auto length = static_cast<int32_t>(text.size());
  group.broadcast(&length, 1, DType::int32, root);
  text.resize(length);
  if (length > 0) group.broadcast(text.data(), length, DType::uint8, root);
  return text;
}

std::string cause_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of host memory" : error.what();
}

std::string name_rank(int rank) { return fmt::format("rank {} on {}", rank, host_name()); }

void run_together(Communicator& group, const std::function<void()>& task) {
  const std::vector<std::string> outcomes = gather_texts(group, outcome_of(task));
  const auto failed =
      std::ranges::find_if(outcomes, [](const std::string& outcome) { return !outcome.empty(); });
  if (failed == outcomes.end()) return;
  std::string message = failed->substr(1);
  if (std::ranges::count(outcomes, *failed) != group.size()) {
    const auto rank = static_cast<int>(failed - outcomes.begin());
    message = broadcast_text(group, name_rank(rank), rank) + ": " + message;
  }
  throw SharedFailure(message, failed->front() == bad_input_mark);
}

void run_on_first(Communicator& group, const std::function<void()>& task) {
  const std::string outcome = broadcast_text(group, group.rank() == 0 ? outcome_of(task) : "", 0);
  if (!outcome.empty()) throw SharedFailure(outcome.substr(1), outcome.front() == bad_input_mark);
}

}  // namespace infer_dist::dist
