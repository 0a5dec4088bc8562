#include "kernels/tensor/cuda/cudnn_convolution.h"

#include <algorithm>
#include <map>
#include <optional>

#include "core/ops/tensor/tensor.h"
#include "kernels/attention/cudnn/library.h"
#include "kernels/tensor/cuda/kernels.h"

namespace infer_dist::kernels {
namespace {

// The ids of the tensors in a cuDNN graph. Those from `first_virtual` on exist only inside the kernel.
enum ConvolutionTensor : uint8_t { x_id = 1, weight_id, y_id, bias_id, residual_id, first_virtual };

// Describes a node to cuDNN, with or without its epilogue.
class ConvolutionGraph {
 public:
  ConvolutionGraph(const CudnnLibrary& library, const Binding& node, bool has_epilogue)
      : library_(library), dtype_(node.outputs[0].dtype), y_shape_(extents_of(node.outputs[0])) {
    const auto& convolution = node.op.as<op::Convolution>();
    const auto in = node.in<op::Convolution>();
    steps_left_ = has_epilogue ? std::ranges::count(
                                     std::array{bool(in.residual), bool(in.bias), convolution.relu}, true)
                               : 0;
    CudnnDescriptor result = convolve(convolution.window, in);
    if (!has_epilogue) return;
    // cuDNN's precompiled fused kernels match only this order.
    if (in.residual) result = apply(CUDNN_POINTWISE_ADD, result, tensor(residual_id, y_shape_));
    if (in.bias) {
      const Extents shape =
          with_extent(Extents(y_shape_.size(), 1), std::ssize(y_shape_) - 1, y_shape_.back());
      result = apply(CUDNN_POINTWISE_ADD, result, tensor(bias_id, shape));
    }
    if (convolution.relu) apply(CUDNN_POINTWISE_RELU_FWD, result, std::nullopt);
  }

  // The first engine that cuDNN's heuristic suggests and whose arithmetic is plain. Nothing is timed, so
  // every run gives the same bits.
  std::optional<CudnnDescriptor> compile() const {
    CudnnDescriptor graph(library_, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library_.handle());
    if (!graph.try_finalize().empty()) return std::nullopt;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      CudnnDescriptor advice(library_, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      advice.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
      if (!advice.try_finalize().empty()) continue;
      for (const CudnnDescriptor& config :
           advice.list(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
        if (!is_plain(config.part(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR))) continue;
        CudnnDescriptor plan(library_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library_.handle())
            .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
        if (plan.try_finalize().empty() &&
            plan.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) <= CudnnConvolutions::workspace_bytes)
          return plan;
      }
    }
    return std::nullopt;
  }

 private:
  // Tensor cores would round float32 operands to TF32.
  bool is_plain(const CudnnDescriptor& engine) const {
    return std::ranges::all_of(engine.numerical_notes(), [&](cudnnBackendNumericalNote_t note) {
      return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
             (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype_ != DType::float32);
    });
  }

  // cuDNN lists the channels second, whatever the layout, and wants at least two spatial axes.
  CudnnDescriptor tensor(int64_t id, Extents channels_last) const {
    if (channels_last.size() == 3) channels_last.insert(channels_last.begin() + 1, 1);
    Extents order = all_axes(std::ssize(channels_last));
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    const cudnnDataType_t type = id >= first_virtual || dtype_ == DType::float32 ? CUDNN_DATA_FLOAT
                                 : dtype_ == DType::float16                      ? CUDNN_DATA_HALF
                                                                                 : CUDNN_DATA_BFLOAT16;
    return CudnnDescriptor(library_, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set_each(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, permuted(channels_last, order))
        .set_each(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, permuted(dense_strides(channels_last), order))
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id >= first_virtual)
        .finalize();
  }

  CudnnDescriptor next_result() {
    return tensor(steps_left_-- == 0 ? int64_t{y_id} : first_virtual + steps_left_, y_shape_);
  }

  CudnnDescriptor convolve(std::vector<WindowAxis> window, const op::Convolution::Inputs<Operand>& in) {
    if (window.size() == 1) window.insert(window.begin(), WindowAxis{});
    const auto each = [&](int64_t WindowAxis::* field) {
      Extents values;
      for (const WindowAxis& axis : window) values.push_back(axis.*field);
      return values;
    };
    // cuDNN infers the groups from the channels of x and of the weight.
    CudnnDescriptor how(library_, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    how.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{std::ssize(window)})
        .set_each(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, each(&WindowAxis::pad_before))
        .set_each(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, each(&WindowAxis::pad_after))
        .set_each(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, each(&WindowAxis::dilation))
        .set_each(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, each(&WindowAxis::stride))
        .finalize();
    CudnnDescriptor result = next_result();
    operations_.push_back(
        CudnnDescriptor(library_, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, tensor(x_id, extents_of(in.x)))
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, tensor(weight_id, extents_of(in.weight)))
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, how)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.F)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.F)
            .finalize());
    return result;
  }

  CudnnDescriptor apply(cudnnPointwiseMode_t mode, const CudnnDescriptor& x,
                        const std::optional<CudnnDescriptor>& other) {
    CudnnDescriptor how(library_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    how.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finalize();
    CudnnDescriptor result = next_result();
    CudnnDescriptor operation(library_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
    if (other) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other);
    operations_.push_back(operation.finalize());
    return result;
  }

  const CudnnLibrary& library_;
  DType dtype_;
  Extents y_shape_;
  int64_t steps_left_;  // the operations after the next one
  std::vector<CudnnDescriptor> operations_;
};

// Adds the bias and the residual to y, and applies ReLU, in place.
void launch_epilogue(const CudaContext& context, const TensorArgs<op::Convolution>& args) {
  const StridedView& y = args.out.y;
  StridedView bias = y;
  bias.data = args.in.bias.data;
  std::fill_n(bias.strides, y.axes - 1, 0);
  op::Pointwise epilogue = op::Pointwise::copy(y.dtype);
  const auto append = [&](Opcode code, uint8_t first, uint8_t second = 0) {
    epilogue.program.push_back({code, {first, second}, y.dtype});
    return static_cast<uint8_t>(epilogue.program.size() - 1);
  };
  uint8_t result = 0;
  if (args.in.bias) result = append(Opcode::add, result, append(Opcode::load, 1));
  if (args.in.residual) result = append(Opcode::add, result, append(Opcode::load, 2));
  if (args.op.relu) result = append(Opcode::relu, result);
  if (result > 0)
    pointwise_cuda(context, {epilogue, {y, args.in.bias ? bias : StridedView{}, args.in.residual}, {y}});
}

class CudnnConvolutionPlans final : public CudnnConvolutions {
 public:
  explicit CudnnConvolutionPlans(const CudaContext& context) : context_(context) {}

  Kernel bind(const Binding& node) override {
    std::string key = node.op.attributes();
    for (const Operand& input : node.inputs) key += describe(input);
    std::erase_if(plans_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<const Plan> plan = plans_[key].lock();
    if (!plan) plans_[key] = plan = compile(node);
    if (!plan) return {};
    return
        [this, node, plan](const Launch& launch) { run(*plan, node.tensor_args<op::Convolution>(launch)); };
  }

 private:
  struct Plan {
    CudnnDescriptor descriptor;
    bool has_epilogue;
  };

  std::shared_ptr<const Plan> compile(const Binding& node) const {
    for (const bool has_epilogue : {true, false}) {
      if (const auto plan = ConvolutionGraph(library_, node, has_epilogue).compile())
        return std::make_shared<Plan>(Plan{*plan, has_epilogue});
    }
    return nullptr;
  }

  void run(const Plan& plan, const TensorArgs<op::Convolution>& args) const {
    std::vector<int64_t> ids = {x_id, weight_id, y_id};
    std::vector<void*> addresses = {args.in.x.data, args.in.weight.data, args.out.y.data};
    for (const auto& [id, operand] : {std::pair(bias_id, &args.in.bias), {residual_id, &args.in.residual}}) {
      if (!plan.has_epilogue || !*operand) continue;
      ids.push_back(id);
      addresses.push_back(operand->data);
    }
    CudnnDescriptor pack(library_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, args.workspace)
        .set_each(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
        .set_each(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .finalize();
    library_.execute(plan.descriptor.raw(), pack.raw(), context_.stream);
    if (!plan.has_epilogue) launch_epilogue(context_, args);
  }

  CudaContext context_;
  CudnnLibrary library_;
  std::map<std::string, std::weak_ptr<const Plan>>
      plans_;  // by a node's attributes and types, for as long as one is bound
};

}  // namespace

std::unique_ptr<CudnnConvolutions> make_cudnn_convolutions(const CudaContext& context) {
  return std::make_unique<CudnnConvolutionPlans>(context);
}

}  // namespace infer_dist::kernels
