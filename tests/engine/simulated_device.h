#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "core/base/error.h"
#include "engine/execute/step.h"
#include "engine/plan/limits.h"

namespace infer_dist::engine {

// The poison token gives non-finite K and V. The simulated model never samples it.
constexpr int32_t simulated_poison(int32_t vocabulary) { return vocabulary - 1; }

// Extends the hash of a sequence's tokens by one token.
constexpr uint32_t simulated_history(uint32_t before, int32_t token) {
  return (before ^ (before >> 15) ^ token) * 2654435761U + 1;
}

// The simulated model: its next token and log-probability are a function of that hash, and so depend on every
// token so far.
inline TokenLogprob simulated_choice(uint32_t history, int32_t vocabulary) {
  return {static_cast<int32_t>((history >> 8) % simulated_poison(vocabulary)),
          -static_cast<float>(history >> 12)};
}

inline TokenLogprob simulated_choice(std::span<const int32_t> tokens, int32_t vocabulary) {
  return simulated_choice(std::accumulate(tokens.begin(), tokens.end(), 1U, simulated_history), vocabulary);
}

// Stands in for the executor in tests of the scheduler. Its KV cache holds hashes of the tokens, which it
// reads back through slots and page tables as the kernels would. It throws an Error for a step that would go
// wrong on a real device, such as one that reuses a page still in flight.
class SimulatedDevice {
 public:
  explicit SimulatedDevice(const EngineLimits& limits)
      : limits_(limits), slots_(limits.max_sequences), tables_(limits.max_sequences) {}

  void submit(const Step& step) {
    require(!step.sequences.empty() && std::ssize(step.sequences) <= limits_.max_sequences &&
                std::ssize(step.token_ids) <= limits_.max_tokens &&
                std::ssize(step.rows) <= limits_.max_logit_rows,
            "a step keeps to the limits");
    Flight flight;
    int32_t next_token = 0;
    for (const StepSequence& sequence : step.sequences) {
      require(sequence.first_token == next_token && sequence.token_count > 0, "tokens are packed");
      next_token += sequence.token_count;
      claim(step, sequence, flight);
      run(step, sequence, flight.results);
    }
    require(next_token == std::ssize(step.token_ids) && flight.results.size() == step.rows.size(),
            "tokens and rows belong to the sequences, in order");
    require(flight.reused_pages <= limits_.max_reused_pages(), "a step's page entries fit its upload");
    computed_tokens_ += next_token;
    flights_.push_back(std::move(flight));
  }

  std::vector<RowResult> collect() {
    std::vector<RowResult> results = std::move(flights_.at(0).results);
    flights_.pop_front();
    return results;
  }

  int64_t computed_tokens() const { return computed_tokens_; }

 private:
  using Page = int32_t;

  // One token's entry in the KV cache. Like real K and V, it depends on all earlier tokens.
  struct Cell {
    int32_t group;
    int32_t position;
    uint32_t before;
    uint32_t history;
    bool finite;
  };

  // What a step in flight uses, and its results.
  struct Flight {
    std::set<int32_t> slots;
    std::set<Page> pages;
    std::set<Page> written;
    int32_t reused_pages = 0;
    std::vector<RowResult> results;
  };

  static void require(bool holds, const char* rule) {
    if (!holds) throw Error("broken rule: {}", rule);
  }

  // Updates the sequence's slot and page table, and checks that nothing else uses them.
  void claim(const Step& step, const StepSequence& sequence, Flight& flight) {
    require(flight.slots.insert(sequence.slot).second, "a slot is in a step once");
    std::vector<Page>& table = tables_.at(sequence.slot);
    if (sequence.continues == 0) {
      for (const Flight& earlier : flights_)
        require(!earlier.slots.contains(sequence.slot), "a slot is not reused while in flight");
      if (sequence.first_page == 0) {
        require(sequence.start % limits_.page_size == 0, "only whole pages are shared");
        flight.reused_pages += sequence.start / limits_.page_size;
        table.clear();
      }
      slots_[sequence.slot].length = sequence.start;
    }
    require(sequence.start == slots_[sequence.slot].length, "a sequence goes on where it stopped");

    const int32_t groups = limits_.cache_groups;
    const int32_t full_entries = sequence.start / limits_.page_size * groups;
    require(sequence.first_page * groups == std::ssize(table), "a page table grows at its end");
    for (int32_t i = 0; i < sequence.page_count * groups; ++i) {
      const Page page = step.new_pages.at(sequence.first_new_page * groups + i);
      require(page >= 0 && page < limits_.pages, "a page exists");
      table.push_back(page);
      if (std::ssize(table) <= full_entries) continue;
      for (const Flight& earlier : flights_)
        require(!earlier.pages.contains(page), "a page is not reused while in flight");
      contents_[page].clear();
    }
    for (int32_t entry = 0; entry < std::ssize(table); ++entry) {
      if (entry / groups < first_seen(sequence, entry % groups) / limits_.page_size) continue;
      const bool alone = flight.pages.insert(table[entry]).second;
      require(entry < full_entries ? !flight.written.contains(table[entry]) : alone,
              "no other sequence reads a page in the step that writes it");
      if (entry >= full_entries) flight.written.insert(table[entry]);
    }
  }

  int32_t first_seen(const StepSequence& sequence, int32_t group) const {
    const int32_t window = limits_.windows()[group];
    return window == 0 ? 0 : std::max(sequence.start - window + 1, 0);
  }

  Page page_of(const StepSequence& sequence, int32_t group, int32_t position) const {
    return tables_[sequence.slot].at(position / limits_.page_size * limits_.cache_groups + group);
  }

  // Reads the sequence's context from the cache. Returns its hash, and whether all visible entries are
  // finite.
  std::pair<uint32_t, bool> read(const StepSequence& sequence) const {
    std::set<uint32_t> histories;
    bool finite = true;
    for (int32_t group = 0; group < limits_.cache_groups; ++group) {
      uint32_t history = 1;
      for (int32_t position = first_seen(sequence, group); position < sequence.start; ++position) {
        const Cell& cell = contents_.at(page_of(sequence, group, position)).at(position % limits_.page_size);
        require(cell.group == group && cell.position == position, "the pages hold the tokens so far");
        require(cell.before == history || (position > 0 && position == first_seen(sequence, group)),
                "a page follows the tokens that it was computed after");
        history = cell.history;
        finite = finite && cell.finite;
      }
      histories.insert(history);
    }
    require(histories.size() == 1, "cache groups agree");
    return {*histories.begin(), finite};
  }

  void run(const Step& step, const StepSequence& sequence, std::vector<RowResult>& results) {
    Slot& slot = slots_[sequence.slot];
    auto [history, finite] = read(sequence);
    std::vector<int32_t> tokens;
    for (const int32_t id : std::span(step.token_ids).subspan(sequence.first_token, sequence.token_count)) {
      tokens.push_back(id == token_in_slot ? slot.token : id);
      require(tokens.back() >= 0 && tokens.back() < limits_.vocabulary_size, "a token exists");
    }
    // As in a real kernel's tile, the poison also corrupts the earlier tokens of the same chunk.
    finite = finite && std::ranges::count(tokens, simulated_poison(limits_.vocabulary_size)) == 0;

    for (int32_t index = sequence.first_token; index < sequence.first_token + sequence.token_count; ++index) {
      const uint32_t before =
          std::exchange(history, simulated_history(history, tokens[index - sequence.first_token]));
      const int32_t position = slot.length++;
      for (int32_t group = 0; group < limits_.cache_groups; ++group) {
        std::vector<Cell>& cells = contents_.at(page_of(sequence, group, position));
        cells.resize(std::min<size_t>(cells.size(), position % limits_.page_size));  // drops rejected drafts
        cells.push_back({group, position, before, history, finite});
      }
      while (results.size() < step.rows.size() && step.rows[results.size()].token_index == index) {
        const StepRow& row = step.rows[results.size()];
        require(row.slot == sequence.slot || row.slot == no_slot, "a row names its sequence's slot");
        RowResult& result = results.emplace_back();
        result.chosen = simulated_choice(history, limits_.vocabulary_size);
        if (!finite) {
          result.chosen.token = RowResult::non_finite;
        } else if (row.scored_token >= 0) {
          result.chosen.token = row.scored_token;
        } else if (row.slot != no_slot) {
          slot.token = result.chosen.token;
        }
      }
    }
  }

  EngineLimits limits_;
  std::vector<Slot> slots_;
  std::vector<std::vector<Page>> tables_;  // by slot: [pages, cache groups]
  std::map<Page, std::vector<Cell>> contents_;
  std::deque<Flight> flights_;
  int64_t computed_tokens_ = 0;
};

}  // namespace infer_dist::engine
