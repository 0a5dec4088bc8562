#include "kernels/attention/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace infer_dist::kernels {

std::string attention_trace(const AttentionWork& work, const AttentionTiling& tiling,
                            std::span<const ItemTimes> times) {
  const int32_t workers = tiling.decode_workers + tiling.prefill_workers;
  times = times.first(std::min<size_t>(times.size(), work.offsets[workers]));
  int64_t origin = std::numeric_limits<int64_t>::max();
  for (const ItemTimes& each : times) {
    if (each.begin != 0) origin = std::min(origin, each.begin);
  }

  std::string json = R"({"displayTimeUnit":"ns","traceEvents":[)"
                     "\n"
                     R"({"ph":"M","pid":0,"name":"process_name","args":{"name":"attention"}})";
  for (int32_t worker = 0; worker < workers; ++worker) {
    json += fmt::format(
        ",\n"
        R"({{"ph":"M","pid":0,"tid":{},"name":"thread_name","args":{{"name":"block {}"}}}})",
        worker + 1, worker);
    for (int64_t index = work.offsets[worker];
         index < std::min<int64_t>(work.offsets[worker + 1], std::ssize(times)); ++index) {
      if (times[index].begin == 0) continue;
      const AttentionItem& item = work.items[index];
      const auto slice = [&](const char* name, int64_t begin, int64_t end) {
        json += fmt::format(
            ",\n"
            R"({{"ph":"X","pid":0,"tid":{},"name":"{}","ts":{:.3f},"dur":{:.3f},"args":{{"sequence":{},)"
            R"("kv_head":{},"first_row":{},"rows":{},"kv_begin":{},"kv_end":{},"part":{},"parts":{}}}}})",
            worker + 1, name, static_cast<double>(begin - origin) / 1e3,
            static_cast<double>(end - begin) / 1e3, item.sequence, item.kv_head, item.first_row, item.rows,
            item.kv_begin, item.kv_end, item.part, item.parts);
      };
      const bool decodes = item.place.queries == 1 || item.place.queries * item.heads <= tiling.decode_rows;
      slice(decodes ? "decode" : "prefill", times[index].begin, times[index].attended);
      slice(item.parts > 1 ? "merge" : "store", times[index].attended, times[index].end);
    }
  }
  return json + "\n]}\n";
}

}  // namespace infer_dist::kernels
