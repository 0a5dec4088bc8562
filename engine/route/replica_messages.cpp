#include "engine/route/replica_messages.h"

#include "engine/execute/wire.h"

// Each function lists a message's fields once, for a WireWriter and a WireReader alike.

namespace infer_dist {
namespace {

template <typename List>
void carry_each(auto& wire, List& list, const auto& carry) {
  size_t count = list.size();
  wire(count);
  if constexpr (!std::is_const_v<List>) list.resize(count);
  for (auto& element : list) carry(element);
}

void carry_order(auto& wire, auto& order) {
  carry_each(wire, order.additions, [&](auto& addition) {
    // A field that is added to the request breaks this binding, and so cannot be forgotten.
    auto& [prompt, max_tokens, sampling, stop_token_ids, top_logprobs, score_from, logit_bias, min_tokens,
           grammar, output_from, allowed_tokens, banned_sequences, rank_scores] = addition.request;
    wire(addition.id, prompt, max_tokens, sampling, stop_token_ids, top_logprobs, score_from, logit_bias,
         min_tokens, grammar, output_from, allowed_tokens, banned_sequences, rank_scores);
  });
  wire(order.cancellations, order.stop);
}

void carry_report(auto& wire, auto& report) {
  const auto carry_token = [&](auto& scored) { wire(scored.token, scored.logprob, scored.top, scored.rank); };
  carry_each(wire, report.updates, [&](auto& update) {
    auto& [id, prompt_scores, tokens, finish, cached_tokens] = update;
    wire(id, finish, cached_tokens);
    carry_each(wire, prompt_scores, carry_token);
    carry_each(wire, tokens, carry_token);
  });
  wire(report.orders_taken, report.room, report.uncached_share, report.held_pages, report.stopped);
}

}  // namespace

std::string serialize(const Order& order) {
  WireWriter write;
  carry_order(write, order);
  return std::move(write).bytes();
}

Order deserialize_order(std::string_view bytes) {
  Order order;
  WireReader read(bytes);
  carry_order(read, order);
  return order;
}

std::string serialize(const Report& report) {
  WireWriter write;
  carry_report(write, report);
  return std::move(write).bytes();
}

Report deserialize_report(std::string_view bytes) {
  Report report;
  WireReader read(bytes);
  carry_report(read, report);
  return report;
}

}  // namespace infer_dist
