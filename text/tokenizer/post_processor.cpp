#include "text/tokenizer/post_processor.h"

#include <utility>

namespace infer_dist::text {

PostProcessor::PostProcessor(const JsonField& setting) {
  bool has_template = false;
  for (const JsonField& stage : stages_of(setting, "processors")) {
    if (stage_type(stage) == "ByteLevel") {
      // Nothing to do: this stage only adjusts token offsets, which we do not report.
      allow_options(stage, {"add_prefix_space", "trim_offsets", "use_regex"});
    } else if (stage_type(stage) == "TemplateProcessing") {
      if (std::exchange(has_template, true)) stage.fail("only one TemplateProcessing stage is supported");
      read_template(stage);
    } else {
      refuse_name(stage["type"]);
    }
  }
}

void PostProcessor::read_template(const JsonField& setting) {
  constexpr size_t max_tokens = 4096;
  allow_options(setting, {"single", "pair", "special_tokens"});
  int texts = 0;
  for (const JsonField& item : setting["single"].items()) {
    allow_options(item, {"Sequence", "SpecialToken"});
    if (item["SpecialToken"].is_null()) {
      if (item["Sequence"]["id"].string() != "A") refuse_name(item["Sequence"]["id"]);
      ++texts;
      continue;
    }
    for (const JsonField& id :
         setting["special_tokens"][item["SpecialToken"]["id"].string()]["ids"].items()) {
      (texts == 0 ? before : after).push_back(static_cast<int32_t>(id.integer(0, max_token_id)));
    }
    if (before.size() + after.size() > max_tokens) setting["single"].fail("too many tokens");
  }
  if (texts != 1) setting["single"].fail("expected the text exactly once");
}

}  // namespace infer_dist::text
