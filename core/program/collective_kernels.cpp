#include "core/program/collective_kernels.h"

#include "core/base/error.h"
#include "core/ops/collectives.h"

namespace infer_dist {
namespace {

Communicator* find_group(const BindContext& context, const std::string& name) {
  if (context.communicators == nullptr || !context.communicators->contains(name))
    throw Error("there is no group \"{}\"", name);
  return context.communicators->at(name);
}

// For a collective that only moves elements: the type that it carries, and how many of those an operand has.
// Types that a communicator lacks travel as bytes.
DType carried_type(const Operand& x) {
  return is_float(x.dtype) || x.dtype == DType::int32 ? x.dtype : DType::uint8;
}
int64_t carried_count(const Operand& x, const Launch& launch) {
  return x.bytes(launch.sizes) / size_of(carried_type(x));
}

Kernel bind_all_reduce(const op::AllReduce& reduce, const Operand& x, const Operand& y, Communicator* group) {
  const DType dtype = reduce.disjoint ? DType::int32 : x.dtype;
  return [=, reduction = reduce.reduction](const Launch& launch) {
    group->all_reduce(launch.address(x), y.data, x.bytes(launch.sizes) / size_of(dtype), dtype, reduction);
  };
}

Kernel bind_all_gather(const op::AllGather& gather, const Operand& x, const Operand& y, Communicator* group) {
  if (gather.ranks != group->size())
    throw Error("it gathers from {} ranks, but group \"{}\" has {}", gather.ranks, gather.group,
                group->size());
  return [=](const Launch& launch) {
    group->all_gather(launch.address(x), y.data, carried_count(x, launch), carried_type(x));
  };
}

}  // namespace

Kernel bind_collective(const Binding& node, const BindContext& context) {
  const Operand& y = node.outputs[0];
  const Operand& x = node.inputs.empty() || !node.inputs[0] ? y : node.inputs[0];
  if (!x.is_contiguous()) throw Error("a collective cannot read a strided view");
  if (node.op.is<op::AllReduce>()) {
    const auto& reduce = node.op.as<op::AllReduce>();
    return bind_all_reduce(reduce, x, y, find_group(context, reduce.group));
  }
  if (node.op.is<op::AllGather>()) {
    const auto& gather = node.op.as<op::AllGather>();
    return bind_all_gather(gather, x, y, find_group(context, gather.group));
  }
  if (node.op.is<op::Broadcast>()) {
    const auto& broadcast = node.op.as<op::Broadcast>();
    return [x, group = find_group(context, broadcast.group), root = broadcast.root](const Launch& launch) {
      group->broadcast(launch.address(x), carried_count(x, launch), carried_type(x), root);
    };
  }
  if (node.op.is<op::Send>()) {
    const auto& send = node.op.as<op::Send>();
    return [x, group = find_group(context, send.group), peer = send.peer](const Launch& launch) {
      group->send(launch.address(x), carried_count(x, launch), carried_type(x), peer);
    };
  }
  const auto& receive = node.op.as<op::Receive>();
  return [y, group = find_group(context, receive.group), peer = receive.peer](const Launch& launch) {
    group->receive(y.data, carried_count(y, launch), carried_type(y), peer);
  };
}

}  // namespace infer_dist
