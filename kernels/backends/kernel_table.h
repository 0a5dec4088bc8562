#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <typeindex>
#include <utility>
#include <vector>

#include "core/program/binding.h"

// Turns plain kernel functions into bound kernels. `Context` is a backend's CpuContext or CudaContext.

namespace infer_dist::kernels {

// A kernel function. It takes one Args for each node that it computes, so a fused kernel takes several.
template <typename Context, typename... Kinds>
using KernelFunction = void (*)(const Context&, const Args<Kinds>&...);

template <typename Context, typename... Kinds, size_t... Index>
void call_with_args(KernelFunction<Context, Kinds...> function, const Context& context,
                    const std::vector<Binding>& nodes, const Launch& launch, std::index_sequence<Index...>) {
  function(context, nodes.at(Index).template args<Kinds>(launch)...);
}

template <typename Context, typename... Kinds>
Kernel bind_function(KernelFunction<Context, Kinds...> function, const Context& context,
                     std::span<const Binding> nodes) {
  return [function, context, own = std::vector<Binding>(nodes.begin(), nodes.end())](const Launch& launch) {
    call_with_args(function, context, own, launch, std::index_sequence_for<Kinds...>());
  };
}

// A row of a backend's table of kernels. The function's signature says which op it is for.
template <typename Context>
struct KernelEntry {
  template <typename Kind>
  using WorkspaceFunction = int64_t (*)(const Context&, const InputsOf<Kind, TensorType>&);

  template <typename Kind>
  static auto listed(WorkspaceFunction<Kind> workspace) {
    return [workspace](const Context& context, const std::vector<TensorType>& inputs) {
      return workspace != nullptr ? workspace(context, name_operands<InputsOf<Kind, TensorType>>(inputs)) : 0;
    };
  }

  template <typename Kind>
  KernelEntry(void (*function)(const Context&, const Args<Kind>&),
              WorkspaceFunction<Kind> workspace = nullptr)
      : kind(typeid(Kind)),
        bind([function](const Context& context, const Binding& node) {
          return bind_function<Context, Kind>(function, context, {&node, 1});
        }),
        workspace_bytes(listed<Kind>(workspace)) {}

  template <typename Kind>
  KernelEntry(void (*function)(const Context&, const TensorArgs<Kind>&),
              WorkspaceFunction<Kind> workspace = nullptr)
      : kind(typeid(Kind)),
        bind([function](const Context& context, const Binding& node) -> Kernel {
          return [=](const Launch& launch) { function(context, node.tensor_args<Kind>(launch)); };
        }),
        workspace_bytes(listed<Kind>(workspace)) {}

  std::type_index kind;
  std::function<Kernel(const Context&, const Binding&)> bind;
  std::function<int64_t(const Context&, const std::vector<TensorType>&)> workspace_bytes;
};

// Null if the table has no kernel for the op.
template <typename Context>
const KernelEntry<Context>* find_kernel(const std::vector<KernelEntry<Context>>& table, const Op& op) {
  const auto found = std::ranges::find(table, op.kind(), &KernelEntry<Context>::kind);
  return found != table.end() ? &*found : nullptr;
}

}  // namespace infer_dist::kernels
