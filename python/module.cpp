// The native half of infer_dist_attention. The package's __init__.py documents the arguments.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <functional>
#include <mutex>

#include "core/base/error.h"
#include "infer_dist/attention.h"
#include "kernels/attention/backend_names.h"
#include "python/batch.h"

namespace infer_dist {
namespace {

namespace nb = nanobind;

constexpr std::array layout_names{"NHD", "HND"};
constexpr std::array alignment_names{"bottom_right", "top_left"};

void* stream_at(uintptr_t handle) { return std::bit_cast<void*>(handle); }

AttentionDevice device_of(std::optional<int> gpu, int32_t threads = 0) {
  return gpu ? AttentionDevice::gpu(*gpu) : AttentionDevice::cpu(threads);
}

Attention make_attention(const Arguments& settings, std::optional<int> gpu) {
  const auto dtype = [&](const char* name) {
    const std::optional<DType> found = parse_dtype(settings.text(name));
    if (!found) throw InputError("{} is {}, for which there are no kernels", name, settings.text(name));
    return *found;
  };
  const auto side = [&](const char* name) {
    return std::min(settings.count(name, AttentionMask::unbounded), AttentionMask::unbounded);
  };
  const AttentionSpec spec{
      .query_heads = settings.count("query_heads", 0),
      .kv_heads = settings.count("kv_heads", 0),
      .head_size = settings.count("head_size", 0),
      .value_size = settings.count("value_size", 0),
      .query_dtype = dtype("dtype"),
      .kv_dtype = dtype("kv_dtype"),
      .page_size = settings.count("page_size", 0),
      .mask = {side("window[0]"), side("window[1]"), settings.choice("align", alignment_names) == 1}};
  const AttentionOptions options{
      .backend = static_cast<AttentionBackend>(settings.choice("backend", kernels::attention_backend_names)),
      .fixed_order = settings.count("fixed_order", 0) != 0,
      .splits = settings.count("splits", 0)};
  return {spec, options, device_of(gpu, settings.count("threads", 0))};
}

class PythonAttention {
 public:
  PythonAttention(const nb::dict& settings, std::optional<int> gpu)
      : gpu_(gpu), attention_(make_attention({settings, gpu}, gpu)) {
    const Arguments layouts(settings, gpu);
    queries_ = {.heads_first = layouts.choice("q_layout", layout_names) == 1,
                .advice = "; plan's packed says whether there is a batch axis"};
    keys_ = {.heads_first = layouts.choice("kv_layout", layout_names) == 1,
             .advice = is_paged() ? "" : "; plan's packed_kv says whether there is a batch axis"};
  }

  void reserve(const nb::dict& values) {
    const Arguments arguments(values, gpu_);
    const int32_t sequences = arguments.count("sequences", 0);
    const AttentionCapacity capacity{arguments.count("queries", sequences), sequences,
                                     !arguments.has("queries")};
    const int32_t pages = arguments.count("pages", 0);
    without_gil([&] { attention_.reserve(capacity, pages); });
  }

  // Returns how many rows of the output a run will write, so that Python knows whether to zero it first.
  int64_t plan(const nb::dict& values, bool packed, bool packed_kv, uintptr_t stream) {
    if (packed_kv && is_paged()) throw InputError("packed_kv is set, but the cache is paged");
    Arguments arguments(values, gpu_);
    OwnedBatch owned(arguments, packed, packed_kv);
    const AttentionBatch batch = owned.view();
    without_gil([&] { attention_.plan(batch, stream_at(stream)); });
    queries_.packed = packed;
    keys_.packed = packed_kv;
    int64_t queries = 0;
    for (const AttentionSequence& sequence : batch.sequences) queries += sequence.queries;
    return queries * attention_.spec().query_heads;
  }

  void run(const nb::dict& values, uintptr_t stream) {
    Arguments arguments(values, gpu_);
    // Leading axes may be left out only under HND. Under NHD, [queries, keys] would be mistaken for [heads,
    // keys].
    const ArrayForm score_input{.packed = queries_.packed,
                                .heads_first = queries_.heads_first,
                                .broadcast = queries_.heads_first,
                                .advice = " as q has"};
    const AttentionTensors tensors{
        .q = arguments.tensor("q", queries_),
        .cache = cache(arguments, "k", "v", keys_),
        .out = arguments.tensor("out", queries_.output()),
        .lse = arguments.tensor("lse", queries_.output(3)),
        .scale = arguments.number("scale", static_cast<float>(1 / std::sqrt(attention_.spec().head_size))),
        .q_scale = arguments.scale("q_scale"),
        .out_scale = arguments.scale("out_scale"),
        .soft_cap = arguments.number("soft_cap", 0),
        .alibi_slopes = arguments.tensor("alibi_slopes", {.axes = 2, .broadcast = true}),
        .dropout = dropout(arguments),
        .bias = arguments.tensor("bias", score_input),
        .custom_mask = arguments.tensor("custom_mask", score_input),
        .scores = arguments.tensor("scores", queries_.output()),
        .probabilities = arguments.tensor("probabilities", queries_.output()),
        .random_values = arguments.tensor("random_values", queries_.output())};
    without_gil([&] {
      attention_.run(tensors, stream_at(stream));
      last_kernel_ = attention_.kernel_name(tensors);
    });
  }

  void append(const nb::dict& values, bool interleaved, uintptr_t stream) {
    Arguments arguments(values, gpu_);
    const AppendTensors tensors{.k = arguments.tensor("k", queries_),
                                .v = arguments.tensor("v", queries_),
                                .cache = cache(arguments, "k_cache", "v_cache", keys_.output()),
                                .frequencies = arguments.tensor("frequencies", {.axes = 1}),
                                .cosines = arguments.tensor("cosines", {.axes = 2}),
                                .sines = arguments.tensor("sines", {.axes = 2}),
                                .interleaved = interleaved,
                                .q = arguments.tensor("q", queries_),
                                .rotated_q = arguments.tensor("rotated_q", queries_.output())};
    without_gil([&] { attention_.append(tensors, stream_at(stream)); });
  }

  const char* last_kernel() const { return last_kernel_; }

  std::string trace() {
    std::string json;
    without_gil([&] { json = attention_.trace(); });
    return json;
  }

 private:
  bool is_paged() const { return attention_.spec().page_size > 0; }

  // Releases the GIL during `work`, and takes this object's lock instead.
  void without_gil(const std::function<void()>& work) {
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(mutex_);
    work();
  }

  static KvCache cache(Arguments& arguments, const char* k, const char* v, const ArrayForm& form) {
    return {.k = arguments.tensor(k, form),
            .v = arguments.tensor(v, form),
            .page_table = page_table(arguments),
            .lengths = arguments.tensor("lengths", {.axes = 1}),
            .k_scale = arguments.scale("k_scale"),
            .v_scale = arguments.scale("v_scale")};
  }

  static TensorView page_table(Arguments& arguments) {
    if (!arguments.has("page_table") || arguments.axes_of("page_table") != 1) {
      return arguments.tensor("page_table", {.axes = 2});
    }
    const TensorView list = arguments.tensor("page_table", {.axes = 1});
    if (list.shape[0] > 1 && list.strides[0] != 1)
      throw InputError("page_table is a list, but not contiguous");
    return {list.data, list.dtype, {list.shape[0], list.shape[0], 1, 1}, {1, 1, 0, 0}};
  }

  static AttentionDropout dropout(Arguments& arguments) {
    AttentionDropout result{.probability = arguments.number("dropout", 0)};
    if (result.probability > 0 && !arguments.has("seed"))
      throw InputError("seed is missing, and dropout needs it");
    const auto read = [&](const char* name, uint64_t& on_host, TensorView& on_device) {
      if (arguments.is_array(name)) {
        on_device = arguments.tensor(name, {.axes = 1, .broadcast = true});
      } else {
        on_host = arguments.bits(name);
      }
    };
    read("seed", result.seed, result.device_seed);
    read("offset", result.offset, result.device_offset);
    return result;
  }

  std::optional<int> gpu_;
  Attention attention_;
  std::mutex mutex_;
  ArrayForm queries_;
  ArrayForm keys_;
  std::atomic<const char*> last_kernel_ = nullptr;
};

void merge_arrays(const nb::dict& values, std::optional<int> gpu, uintptr_t stream) {
  Arguments arguments(values, gpu);
  // A merge treats all rows alike, so a batch axis is flattened into the next axis.
  const bool batched = arguments.has("parts") && arguments.axes_of("parts") == 5;
  const auto rows = [&](const char* name, int axes, bool written) {
    const std::optional<int> joined = batched ? std::optional(written ? 0 : 1) : std::nullopt;
    return arguments.tensor(name, {.axes = axes, .written = written, .joined = joined});
  };
  const MergeTensors tensors{rows("parts", 4, false), rows("part_lse", 3, false), rows("out", 3, true),
                             rows("lse", 2, true)};
  const nb::gil_scoped_release released;
  merge(tensors, device_of(gpu), stream_at(stream));
}

void translate_input_error(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

}  // namespace
}  // namespace infer_dist

NB_MODULE(_native, module) {
  namespace nb = nanobind;
  using infer_dist::PythonAttention;
  nb::register_exception_translator(infer_dist::translate_input_error);
  nb::class_<PythonAttention>(module, "Attention")
      .def(nb::init<const nb::dict&, std::optional<int>>(), nb::arg(), nb::arg().none())
      .def("reserve", &PythonAttention::reserve)
      .def("plan", &PythonAttention::plan)
      .def("run", &PythonAttention::run)
      .def("append", &PythonAttention::append)
      .def("last_kernel", &PythonAttention::last_kernel)
      .def("trace", &PythonAttention::trace);
  module.def("merge", infer_dist::merge_arrays, nb::arg(), nb::arg().none(), nb::arg());
}
