#pragma once

#include "engine/cache/page_forecast.h"
#include "engine/schedule/kv_cache_manager.h"
#include "engine/schedule/length_predictor.h"
#include "engine/schedule/prefill_pacer.h"
#include "engine/schedule/running_queue.h"
#include "engine/schedule/step_builder.h"
#include "engine/schedule/waiting_queue.h"

namespace infer_dist::engine {

// Decides which waiting sequences start. A sequence is admitted if there are pages for its prompt now, and
// if the KV cache is forecast not to overflow while it and the running sequences generate their outputs.
class Admission {
 public:
  // The arguments must outlive it.
  Admission(const EngineLimits& limits, KvCacheManager& cache, PrefillPacer& pacer,
            const LengthPredictor& lengths)
      : limits_(limits), cache_(cache), pacer_(pacer), lengths_(lengths), forecast_(limits) {}

  // Moves sequences from `waiting` to `running`, first come first served, and adds their first chunks to the
  // step, until one does not fit. If that sequence lacks pages, the pacer is engaged.
  void admit(WaitingQueue& waiting, RunningQueue& running, StepBuilder& builder);

 private:
  void reset_forecast(const RunningQueue& running);
  PageDemand demand_of(const Sequence& sequence, double pacing_cost) const;

  const EngineLimits& limits_;
  KvCacheManager& cache_;
  PrefillPacer& pacer_;
  const LengthPredictor& lengths_;
  PageForecast forecast_;
};

}  // namespace infer_dist::engine
