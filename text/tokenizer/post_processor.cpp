#include "text/tokenizer/post_processor.h"

#include <utility>

namespace infer_dist {

PostProcessor::PostProcessor(const TokenizerSetting& setting) {
  bool has_template = false;
  for (const TokenizerSetting& stage : setting.stages("processors")) {
    if (stage.type() == "ByteLevel") {
      // Nothing to do: this stage only adjusts token offsets, which we do not report.
      stage.allow({"add_prefix_space", "trim_offsets", "use_regex"});
    } else if (stage.type() == "TemplateProcessing") {
      if (std::exchange(has_template, true)) stage.refuse("only one TemplateProcessing stage is supported");
      read_template(stage);
    } else {
      stage["type"].refuse_name();
    }
  }
}

void PostProcessor::read_template(const TokenizerSetting& setting) {
  constexpr size_t max_tokens = 4096;
  setting.allow({"single", "pair", "special_tokens"});
  int texts = 0;
  for (const TokenizerSetting& item : setting["single"].items()) {
    item.allow({"Sequence", "SpecialToken"});
    if (item["SpecialToken"].is_null()) {
      if (item["Sequence"]["id"].text() != "A") item["Sequence"]["id"].refuse_name();
      ++texts;
      continue;
    }
    for (const TokenizerSetting& id :
         setting["special_tokens"][item["SpecialToken"]["id"].text()]["ids"].items()) {
      (texts == 0 ? before : after).push_back(id.whole_number());
    }
    if (before.size() + after.size() > max_tokens) setting["single"].refuse("too many tokens");
  }
  if (texts != 1) setting["single"].refuse("expected the text exactly once");
}

}  // namespace infer_dist
