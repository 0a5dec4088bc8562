#include "engine/route/replica_messages.h"

#include "engine/execute/wire.h"

// Each `visit` function lists a message's fields once, and serves both for writing and for reading it.

namespace infer_dist::engine {
namespace {

template <typename List>
void visit_each(auto& wire, List& list, const auto& visit) {
  size_t count = list.size();
  wire(count);
  if constexpr (!std::is_const_v<List>) list.resize(count);
  for (auto& element : list) visit(element);
}

void visit_message(auto& wire, auto& message) {
  visit_each(wire, message.additions, [&](auto& addition) {
    // A structured binding, so that a new field in SequenceRequest fails to compile until it is sent too.
    auto& [prompt, max_tokens, sampling, stop_token_ids, top_logprobs, score_from, logit_bias, min_tokens,
           grammar, output_from, allowed_tokens, banned_sequences, rank_scores, alternatives, shared_tokens] =
        addition.request;
    wire(addition.id, prompt, max_tokens, sampling, stop_token_ids, top_logprobs, score_from, logit_bias,
         min_tokens, grammar, output_from, allowed_tokens, banned_sequences, rank_scores, alternatives,
         shared_tokens);
  });
  wire(message.cancellations, message.stop);
}

void visit_report(auto& wire, auto& report) {
  const auto visit_token = [&](auto& scored) { wire(scored.token, scored.logprob, scored.top, scored.rank); };
  visit_each(wire, report.updates, [&](auto& update) {
    auto& [id, prompt_scores, tokens, finish, cached_tokens] = update;
    wire(id, finish, cached_tokens);
    visit_each(wire, prompt_scores, visit_token);
    visit_each(wire, tokens, visit_token);
  });
  wire(report.messages_taken, report.room, report.uncached_share, report.held_pages, report.stopped,
       report.failure);
}

}  // namespace

std::string serialize(const RouterMessage& message) {
  WireWriter write;
  visit_message(write, message);
  return std::move(write).bytes();
}

RouterMessage deserialize_router_message(std::string_view bytes) {
  RouterMessage message;
  WireReader read(bytes);
  visit_message(read, message);
  return message;
}

std::string serialize(const ReplicaReport& report) {
  WireWriter write;
  visit_report(write, report);
  return std::move(write).bytes();
}

ReplicaReport deserialize_report(std::string_view bytes) {
  ReplicaReport report;
  WireReader read(bytes);
  visit_report(read, report);
  return report;
}

}  // namespace infer_dist::engine
