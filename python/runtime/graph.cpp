#include "python/runtime/graph.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/base/format.h"
#include "python/runtime/ranks.h"
#include "runtime/graph/graph_runner.h"

namespace infer_dist::python {
namespace {

namespace nb = nanobind;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::boolean           ? Code::Bool
                    : dtype == DType::bfloat16        ? Code::Bfloat
                    : is_float(dtype)                 ? Code::Float
                    : name_of(dtype).starts_with('u') ? Code::UInt
                                                      : Code::Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

struct GraphOutputArray {
  runtime::GraphArray array;
  std::optional<int> gpu;

  nb::capsule owner() const {
    using Held = std::shared_ptr<std::byte>;
    return {new Held(array.data), [](void* held) noexcept { delete static_cast<Held*>(held); }};
  }
  nb::ndarray<nb::numpy, uint8_t> bytes() const {
    return {array.data.get(), {static_cast<size_t>(array.bytes())}, owner()};
  }
  nb::ndarray<> capsule() const {
    const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
    return {
        array.data.get(),        shape.size(),   shape.data(), owner(), nullptr, dlpack_dtype(array.dtype),
        nb::device::cuda::value, gpu.value_or(0)};
  }
};

// A name, a dtype, and for each axis its length or its symbol.
using PortDescription =
    std::tuple<std::string, std::string, std::optional<std::vector<std::variant<int64_t, std::string>>>>;
// A name, an array, and its true dtype if DLPack cannot carry that.
using GivenInput = std::tuple<std::string, nb::ndarray<nb::ro>, std::optional<std::string>>;

PortDescription describe_port(const models::OnnxPort& port) {
  PortDescription description{port.name, name_of(port.dtype), std::nullopt};
  if (!port.shape) return description;
  auto& shape = std::get<2>(description).emplace();
  for (const models::OnnxDim& dim : *port.shape)
    dim.size >= 0 ? shape.emplace_back(dim.size) : shape.emplace_back(dim.symbol);
  return description;
}

runtime::GraphConfig graph_config(const nb::bytes& path, const std::optional<nb::bytes>& serialized,
                                  const std::string& device, const std::string& dtype, bool share_gpu,
                                  bool enforce_eager) {
  using runtime::DeviceChoice;
  runtime::GraphConfig config{std::string(path.c_str(), path.size()),
                              std::nullopt,
                              {device == "cuda"  ? DeviceChoice::cuda
                               : device == "cpu" ? DeviceChoice::cpu
                                                 : DeviceChoice::automatic,
                               share_gpu, enforce_eager},
                              parse_dtype(dtype)};
  if (serialized) config.serialized.emplace(serialized->c_str(), serialized->size());
  return config;
}

class PythonGraph {
 public:
  PythonGraph(const nb::bytes& path, const std::optional<nb::bytes>& serialized, const std::string& device,
              const std::string& dtype, bool share_gpu, bool enforce_eager,
              std::optional<int32_t> communicator, int32_t timeout_seconds)
      : runner_(Ranks::join(communicator, timeout_seconds), {"Graph", device + " " + dtype},
                [this, config = graph_config(path, serialized, device, dtype, share_gpu, enforce_eager)](
                    const dist::World& world) {
                  auto runner = std::make_unique<runtime::GraphRunner>(config, world);
                  note_model(*runner);
                  return runner;
                }) {}

  std::vector<GraphOutputArray> run(const std::vector<GivenInput>& given, bool on_gpu) {
    runtime::GraphArrays arrays;
    for (const auto& [name, array, dtype] : given) arrays[name] = borrow(name, array, dtype);
    std::vector<GraphOutputArray> results;
    runner_.run({"Graph.run"}, [&](runtime::GraphRunner& runner) {
      for (const runtime::GraphArray& array : runner.run(arrays, on_gpu))
        results.push_back({array, array.on_gpu ? gpu_ : std::nullopt});
    });
    return results;
  }

  std::tuple<std::string, std::string, int64_t, int64_t> describe() {
    std::tuple<std::string, std::string, int64_t, int64_t> description;
    runner_.run({"Graph.describe"}, [&](runtime::GraphRunner& runner) {
      if (runner.plans_made() > 0)
        description = {runner.summary(), runner.last_plan().dump(), runner.plans_made(),
                       runner.captures_made()};
    });
    return description;
  }

  void close() { runner_.close(); }

  std::vector<PortDescription> inputs;  // those without a default
  std::vector<PortDescription> outputs;
  std::vector<std::string> state;
  uintptr_t stream = 0;

 private:
  void note_model(const runtime::GraphRunner& runner) {
    const models::OnnxModel& model = runner.model();
    for (const models::OnnxPort& port : model.inputs) {
      if (!model.initializers.contains(port.name)) inputs.push_back(describe_port(port));
    }
    for (const models::OnnxPort& port : model.outputs) outputs.push_back(describe_port(port));
    for (const std::string& name : models::state_inputs(model)) state.push_back(name);
    stream = reinterpret_cast<uintptr_t>(runner.stream());
    if (const auto& gpu = runner.placement().gpu) gpu_ = gpu->ordinal;
  }

  // The Python side keeps the array alive.
  runtime::GraphArray borrow(const std::string& name, const nb::ndarray<nb::ro>& array,
                             const std::optional<std::string>& true_dtype) const {
    const DType* dtype = std::ranges::find_if(tensor_dtypes, [&](DType each) {
      return true_dtype ? name_of(each) == *true_dtype : dlpack_dtype(each) == array.dtype();
    });
    if (dtype == std::end(tensor_dtypes))
      throw InputError("input {} is not of float32, float16, bfloat16, an integer type or bool", quote(name));
    const Extents shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
    const Extents dense = dense_strides(shape);
    for (size_t axis = 0; axis < shape.size() && array.size() > 0; ++axis) {
      if (shape[axis] > 1 && array.stride(axis) != dense[axis])
        throw InputError("input {} is not contiguous", quote(name));
    }
    const bool on_gpu =
        array.device_type() != nb::device::cpu::value && array.device_type() != nb::device::cuda_host::value;
    if (on_gpu && (array.device_type() != nb::device::cuda::value || array.device_id() != gpu_))
      throw InputError("input {} is on another device than the graph, which runs on {}", quote(name),
                       gpu_ ? fmt::format("cuda:{}", *gpu_) : "the CPU");
    return {*dtype,
            shape,
            {std::shared_ptr<void>(), static_cast<std::byte*>(const_cast<void*>(array.data()))},
            on_gpu};
  }

  std::optional<int> gpu_;
  Resident<runtime::GraphRunner> runner_;  // last, since making it sets the other members
};

}  // namespace

void define_graph(nb::module_& module) {
  nb::class_<GraphOutputArray>(module, "GraphOutput")
      .def_prop_ro("dtype",
                   [](const GraphOutputArray& output) { return std::string(name_of(output.array.dtype)); })
      .def_prop_ro("shape", [](const GraphOutputArray& output) { return output.array.shape; })
      .def_ro("gpu", &GraphOutputArray::gpu)
      .def("bytes", &GraphOutputArray::bytes)
      .def("capsule", &GraphOutputArray::capsule);
  module.def("has_gpu", [] { return !kernels::survey_cuda_devices().devices.empty(); });
  using namespace nb::literals;
  nb::class_<PythonGraph>(module, "Graph")
      .def(nb::init<const nb::bytes&, const std::optional<nb::bytes>&, const std::string&, const std::string&,
                    bool, bool, std::optional<int32_t>, int32_t>(),
           "path"_a, "serialized"_a.none(), "device"_a, "dtype"_a, "share_gpu"_a, "enforce_eager"_a,
           "comm"_a.none(), "timeout"_a)
      .def_ro("inputs", &PythonGraph::inputs)
      .def_ro("outputs", &PythonGraph::outputs)
      .def_ro("state", &PythonGraph::state)
      .def_ro("stream", &PythonGraph::stream)
      .def("run", &PythonGraph::run)
      .def("describe", &PythonGraph::describe)
      .def("close", &PythonGraph::close);
}

}  // namespace infer_dist::python
