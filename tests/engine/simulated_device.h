#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <span>

#include "core/error.h"
#include "engine/limits.h"
#include "engine/step.h"

namespace infer_dist {

// A model whose next token and log-probability depend on every token so far.
inline TokenLogprob simulated_choice(std::span<const int32_t> tokens, int32_t vocabulary) {
  uint32_t hash = 1;
  for (const int32_t token : tokens) hash = (hash ^ (hash >> 15) ^ token) * 2654435761U + 1;
  return {static_cast<int32_t>((hash >> 8) % vocabulary), -static_cast<float>(hash >> 12)};
}

// Takes the executor's place. Its caches hold token ids, which it reads back through slots and page tables
// as the kernels would. A step that breaks a rule is an Error.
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
    flights_.push_back(std::move(flight));
  }

  std::vector<RowResult> collect() {
    std::vector<RowResult> results = std::move(flights_.at(0).results);
    flights_.pop_front();
    return results;
  }

 private:
  using Page = std::pair<int32_t, int32_t>;  // its cache group and its index there

  struct Flight {
    std::set<int32_t> slots;
    std::set<Page> pages;
    std::vector<RowResult> results;
  };

  static void require(bool holds, const char* rule) {
    if (!holds) throw Error("broken rule: {}", rule);
  }

  void claim(const Step& step, const StepSequence& sequence, Flight& flight) {
    require(flight.slots.insert(sequence.slot).second, "a slot is in a step once");
    std::vector<Page>& table = tables_.at(sequence.slot);
    if (sequence.continues == 0) {
      for (const Flight& earlier : flights_)
        require(!earlier.slots.contains(sequence.slot), "a slot is not reused while in flight");
      slots_[sequence.slot].length = 0;
      table.clear();
    }
    require(sequence.start == slots_[sequence.slot].length, "a sequence goes on where it stopped");

    const int32_t groups = limits_.cache_groups;
    require(sequence.first_page * groups == std::ssize(table), "a page table grows at its end");
    for (int32_t i = 0; i < sequence.page_count * groups; ++i) {
      const Page page{i % groups, step.new_pages.at(sequence.first_new_page * groups + i)};
      require(page.second >= 0 && page.second < limits_.pages, "a page exists");
      for (const Flight& earlier : flights_)
        require(!earlier.pages.contains(page), "a page is not reused while in flight");
      table.push_back(page);
      contents_[page].clear();
    }
    for (const Page& page : table) require(flight.pages.insert(page).second, "a page has one owner");
  }

  void run(const Step& step, const StepSequence& sequence, std::vector<RowResult>& results) {
    Slot& slot = slots_[sequence.slot];
    const std::vector<Page>& table = tables_[sequence.slot];
    for (int32_t index = sequence.first_token; index < sequence.first_token + sequence.token_count; ++index) {
      const int32_t token = step.token_ids.at(index) == token_in_slot ? slot.token : step.token_ids[index];
      const int32_t entry = slot.length++ / limits_.page_size * limits_.cache_groups;
      for (int32_t group = 0; group < limits_.cache_groups; ++group)
        contents_.at(table.at(entry + group)).push_back(token);
      if (results.size() == step.rows.size() || step.rows[results.size()].token_index != index) continue;

      const StepRow& row = step.rows[results.size()];
      require(row.slot == sequence.slot, "a row names its sequence's slot");
      std::vector<std::vector<int32_t>> cached(limits_.cache_groups);
      for (const Page& page : table)
        std::ranges::copy(contents_.at(page), std::back_inserter(cached[page.first]));
      require(std::ranges::count(cached, cached[0]) == limits_.cache_groups, "cache groups agree");
      RowResult& result = results.emplace_back();
      result.chosen = simulated_choice(cached[0], limits_.vocabulary_size);
      if (row.scored_token >= 0) {
        result.chosen.token = row.scored_token;
      } else {
        slot.token = result.chosen.token;
      }
    }
  }

  EngineLimits limits_;
  std::vector<Slot> slots_;
  std::vector<std::vector<Page>> tables_;  // by slot: [pages, cache groups]
  std::map<Page, std::vector<int32_t>> contents_;
  std::deque<Flight> flights_;
};

}  // namespace infer_dist
