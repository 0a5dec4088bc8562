#include "infer_dist/attention.h"

#include <algorithm>
#include <optional>

#include "core/base/error.h"
#include "kernels/attention/checked/calls.h"
#include "kernels/attention/checked/settings.h"
#include "kernels/attention/checked/step.h"
#include "kernels/attention/plan.h"
#include "kernels/attention/trace.h"

// The public Attention class. It checks the arguments (checked/), owns the plan's memory, and calls the
// kernels.

namespace infer_dist {
namespace {

std::unique_ptr<kernels::AttentionPlatform> make_platform(const AttentionDevice& device) {
  return device.is_gpu ? kernels::make_cuda_platform(device.ordinal)
                       : kernels::make_cpu_platform(device.threads);
}

}  // namespace

// Device memory that only grows. Growing it discards the contents.
struct GrowingBuffer {
  Buffer bytes;
  int64_t size = 0;

  void fit(kernels::AttentionPlatform& platform, int64_t needed) {
    if (bytes != nullptr && needed <= size) return;
    const int64_t larger = std::max({needed, size + size / 2, Memory::alignment});
    bytes = platform.allocate(larger);
    size = larger;
  }
};

// The sizes that the plan's buffers are allocated for.
struct PlanRoom {
  AttentionCapacity capacity{.queries = 1, .sequences = 1, .decode_only = true};
  kernels::PageCounts pages{1, 1};

  PlanRoom with(const AttentionCapacity& more, const kernels::PageCounts& more_pages) const {
    return {{std::max(capacity.queries, more.queries), std::max(capacity.sequences, more.sequences),
             capacity.decode_only && more.decode_only},
            {std::max(pages.total, more_pages.total), std::max(pages.longest_row, more_pages.longest_row)}};
  }

  void require(const AttentionCapacity& wanted, const kernels::PageCounts& wanted_pages) const {
    const auto within = [](const char* name, int64_t count, int64_t most) {
      if (count <= most) return;
      throw InputError("{} {} do not fit: a launch was captured with room for {}; reserve more before that",
                       count, name, most);
    };
    within("sequences", wanted.sequences, capacity.sequences);
    if (capacity.decode_only && !wanted.decode_only) {
      throw InputError(
          "several queries in a sequence do not fit: a launch was captured for decoding only; reserve "
          "queries "
          "before that");
    }
    within("queries", wanted.queries, capacity.queries);
    within("pages", wanted_pages.total, pages.total);
    within("pages of one sequence", wanted_pages.longest_row, pages.longest_row);
  }
};

struct Attention::State {
  AttentionSpec spec;
  bool on_gpu;
  std::unique_ptr<kernels::AttentionPlatform> platform;
  std::unique_ptr<kernels::AttentionKernels> kernels;
  std::optional<kernels::AttentionPlanner> planner;

  PlanRoom reserved;
  PlanRoom room;                                  // what the current plan's buffers hold
  std::optional<kernels::TensorLimits> captured;  // the tightest limits among all captured launches' tensors
  std::optional<kernels::CheckedStep> step;
  bool traced = false;  // `times` holds a run of the current plan

  std::vector<std::byte> host_plan;
  GrowingBuffer plan;
  GrowingBuffer pages;
  GrowingBuffer workspace;
  GrowingBuffer times;

  kernels::AttentionLayout layout() const { return planner->layout(room.capacity); }
  int64_t times_bytes() const { return layout().item_capacity() * int64_t{sizeof(kernels::ItemTimes)}; }

  void require_countable(const AttentionCapacity& capacity) const {
    const kernels::AttentionLayout places = planner->layout(capacity);
    if (std::max({int64_t{capacity.queries} * spec.query_heads, places.item_capacity(),
                  places.partial_rows()}) > INT32_MAX) {
      throw InputError("{} sequences with {} queries have so many rows that their counts overflow int32",
                       capacity.sequences, capacity.queries);
    }
  }

  void make_room(const PlanRoom& wanted) {
    room = wanted;
    plan.fit(*platform, layout().bytes());
    pages.fit(*platform, room.pages.total * int64_t{sizeof(int32_t)});
    workspace.fit(*platform, kernels->workspace_bytes(layout()));
    if (kernels::attention_traces()) times.fit(*platform, times_bytes());
    host_plan.resize(std::max<size_t>(host_plan.size(), layout().bytes()));
  }

  // Checks the tensors against the spec and the plan, and fills in what the kernels need, such as the
  // uploaded page table. Returns the limits that these tensors put on a plan.
  template <typename Tensors>
  kernels::TensorLimits prepare(Tensors& tensors) const {
    if (!step) throw InputError("there is no plan: call plan first, and again after reserve");
    const kernels::TensorLimits found = kernels::check_call(spec, *platform, tensors);
    found.require(step->needs);
    KvCache& cache = tensors.cache;
    if (!on_gpu) kernels::check_cache_values(spec, *step, cache, std::is_same_v<Tensors, AppendTensors>);
    // An empty cache is never read, but the kernels still need a valid address.
    for (TensorView* half : {&cache.k, &cache.v}) {
      if (!half->present())
        *half = dense_view(workspace.bytes.get(), half->dtype, {1, 1, half->shape[2], half->shape[3]});
    }
    if (spec.page_size > 0 && !cache.page_table.present()) {
      cache.page_table = {
          pages.bytes.get(), DType::int32, {room.pages.total, room.pages.longest_row, 1, 1}, {1, 1, 0, 0}};
    }
    return found;
  }

  // The common part of `run` and `append`: checks the tensors, and calls `send` unless there is nothing to
  // do.
  template <typename Tensors, typename Send>
  void launch(Tensors tensors, TensorView Tensors::* rows, void* stream, const Send& send) {
    platform->enter([&] {
      const kernels::TensorLimits found = prepare(tensors);
      const bool capturing = platform->is_capturing(stream);
      if ((tensors.*rows).present() && (capturing || step->capacity.queries > 0)) {
        send(tensors, kernels::AttentionLaunch{layout(), plan.bytes.get(), workspace.bytes.get(), stream});
      }
      if (capturing) (captured ? *captured : captured.emplace()).lower(found);
    });
  }
};

Attention::Attention(const AttentionSpec& spec, const AttentionOptions& options,
                     const AttentionDevice& device)
    : state_(std::make_unique<State>(State{.spec = kernels::checked_spec(spec), .on_gpu = device.is_gpu})) {
  kernels::check_options(options);
  State& state = *state_;
  state.platform = make_platform(device);
  state.platform->enter([&] { state.kernels = state.platform->make_kernels(state.spec, options); });
  state.planner.emplace(state.spec, state.kernels->tiling());
}

Attention::Attention(Attention&&) noexcept = default;
Attention& Attention::operator=(Attention&&) noexcept = default;
Attention::~Attention() = default;

const AttentionSpec& Attention::spec() const { return state_->spec; }

void Attention::reserve(const AttentionCapacity& capacity, int64_t pages) {
  State& state = *state_;
  kernels::require_between("sequences", capacity.sequences, 0, INT32_MAX);
  kernels::require_between("queries", capacity.queries, 0, INT32_MAX);
  kernels::require_between("pages", pages, 0, INT32_MAX);
  if (state.captured) return state.room.require(capacity, {pages, pages});
  state.require_countable(capacity);
  state.reserved = PlanRoom().with(capacity, {pages, pages});
  state.step.reset();
}

void Attention::plan(const AttentionBatch& batch, void* stream) {
  State& state = *state_;
  kernels::AttentionPlatform& platform = *state.platform;
  platform.enter([&] {
    if (platform.is_capturing(stream)) {
      throw InputError("stream is being captured, but plan cannot be: call it before capturing or replaying");
    }
    platform.require_on_host("sequences", batch.sequences.data());
    platform.require_on_host("page_table", batch.page_table.data);
    platform.require_on_host("page_offsets", batch.page_offsets.data());
    platform.require_on_host("page_indices", batch.page_indices.data());
    kernels::CheckedStep step = kernels::checked_step(state.spec, batch);
    state.kernels->refuse_unsupported(step.sequences);
    const PlanRoom wanted = state.reserved.with(step.capacity, step.used).with(step.capacity, step.offered);
    if (state.captured) {
      state.room.require(step.capacity, step.used);
      state.captured->require(step.needs, "a captured launch's ");
    } else {
      state.require_countable(wanted.capacity);
    }

    // Drop the old plan first, so that a device failure below leaves no plan rather than half of one.
    state.step.reset();
    if (!state.captured) {
      state.traced = false;
      state.make_room(wanted);
    }
    const int64_t bytes = state.planner->plan(step.sequences, state.room.capacity, state.host_plan.data());
    platform.upload(state.plan.bytes.get(), state.host_plan.data(), bytes, stream);
    if (const int64_t pages = step.used.total; pages > 0)
      platform.upload(state.pages.bytes.get(), step.pages.data(), pages * int64_t{sizeof(int32_t)}, stream);
    state.step = std::move(step);
  });
}

void Attention::run(const AttentionTensors& tensors, void* stream) {
  State& state = *state_;
  state.launch(tensors, &AttentionTensors::q, stream,
               [&](const AttentionTensors& ready, kernels::AttentionLaunch launch) {
                 if (kernels::attention_traces()) {
                   state.platform->clear(state.times.bytes.get(), state.times_bytes(), stream);
                   launch.times = reinterpret_cast<kernels::ItemTimes*>(state.times.bytes.get());
                   state.traced = true;
                 }
                 state.kernels->run(ready, launch);
               });
}

void Attention::append(const AppendTensors& tensors, void* stream) {
  State& state = *state_;
  state.launch(tensors, &AppendTensors::k, stream,
               [&](const AppendTensors& ready, const kernels::AttentionLaunch& launch) {
                 state.kernels->append(ready, launch);
               });
}

const char* Attention::kernel_name(const AttentionTensors& tensors) const {
  AttentionTensors ready = tensors;
  const char* name = nullptr;
  state_->platform->enter([&] {
    state_->prepare(ready);
    name = state_->kernels->kernel_name(ready);
  });
  return name;
}

std::string Attention::trace() {
  State& state = *state_;
  if (!kernels::attention_traces())
    throw InputError("trace needs a build with -DINFER_DIST_ATTENTION_TRACE=ON");
  if (!state.traced || !state.step) throw InputError("there is no trace: the present plan has not been run");
  std::vector<kernels::ItemTimes> times(state.layout().item_capacity());
  state.platform->enter(
      [&] { state.platform->download(times.data(), state.times.bytes.get(), state.times_bytes()); });
  return kernels::attention_trace(state.layout().view(state.host_plan.data()), state.kernels->tiling(),
                                  times);
}

void merge(const MergeTensors& tensors, const AttentionDevice& device, void* stream) {
  const std::unique_ptr<kernels::AttentionPlatform> platform = make_platform(device);
  MergeTensors ready = tensors;
  platform->enter([&] {
    kernels::check_call(*platform, ready);
    if (ready.out.present() || ready.lse.present()) platform->merge(ready, stream);
  });
}

}  // namespace infer_dist
