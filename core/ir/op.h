#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <typeindex>
#include <vector>

#include "core/ir/cost.h"
#include "core/ir/operands.h"
#include "core/ir/type_inference.h"

namespace infer_dist {

// An op struct with the members that core/ir/op_rules.h requires.
template <typename Kind>
concept OpDefinition = requires { typename InputsOf<Kind, ValueId>; } &&
                       requires(const Kind kind, const InputsOf<Kind, InputType> types,
                                const InputsOf<Kind, ValueId> values, Partitioner& partitioner) {
                         { Kind::name } -> std::convertible_to<const char*>;
                         { kind.infer(types) } -> std::same_as<OutputsOf<Kind, OutputType>>;
                         kind.partition(partitioner, values);
                       };

// A type-erased op. It holds any op struct, and forwards to that struct's member functions (its rules),
// converting lists of operands to the struct's named fields. There is no central list of ops, so adding an op
// recompiles nothing else.
class Op {
 public:
  template <OpDefinition Kind>
  Op(Kind kind) : rules_(std::make_shared<RulesOf<Kind>>(std::move(kind))) {}

  std::type_index kind() const { return rules_->kind; }
  template <typename... Kinds>
  bool is() const {
    return ((kind() == typeid(Kinds)) || ...);
  }
  // The op struct itself. Throws unless it is a `Kind`.
  template <typename Kind>
  const Kind& as() const {
    if (!is<Kind>()) throw Error("the op is {}, but must be {} here", name(), Kind::name);
    return static_cast<const RulesOf<Kind>&>(*rules_).op;
  }

  const char* name() const { return rules_->name; }
  bool is_view() const { return rules_->is_view; }
  bool is_collective() const { return rules_->is_collective; }
  std::string attributes() const { return rules_->attributes(); }
  std::string label(const std::vector<TensorType>& inputs) const { return rules_->label(inputs); }

  std::vector<OutputType> infer(const std::vector<TensorType>& inputs) const { return rules_->infer(inputs); }
  void partition(Partitioner& partitioner, const std::vector<ValueId>& inputs) const {
    rules_->partition(partitioner, inputs);
  }
  ValueId narrow(Partitioner& partitioner, const std::vector<ValueId>& inputs, const Cut& cut) const {
    return rules_->narrow(partitioner, inputs, cut);
  }
  // The node's FLOPs and memory traffic. `whole_bytes` has a default byte count for each input. An op that
  // touches only part of an input, such as an embedding table, overrides that count in `count_bytes`.
  OpCost cost(const std::vector<TensorType>& inputs, const Workload& work,
              const std::vector<int64_t>& whole_bytes) const {
    return rules_->cost(inputs, work, whole_bytes);
  }

 private:
  using Types = std::vector<TensorType>;

  struct Rules {
    Rules(std::type_index type, const char* own_name) : kind(type), name(own_name) {}
    virtual ~Rules() = default;

    virtual std::string attributes() const = 0;
    virtual std::string label(const Types& inputs) const = 0;
    virtual std::vector<OutputType> infer(const Types& inputs) const = 0;
    virtual void partition(Partitioner& partitioner, const std::vector<ValueId>& inputs) const = 0;
    virtual ValueId narrow(Partitioner& partitioner, const std::vector<ValueId>& inputs,
                           const Cut& cut) const = 0;
    virtual OpCost cost(const Types& inputs, const Workload& work,
                        const std::vector<int64_t>& whole_bytes) const = 0;

    std::type_index kind;
    const char* name;
    bool is_view = false;
    bool is_collective = false;
  };

  template <typename Kind>
  struct RulesOf final : Rules {
    explicit RulesOf(Kind definition) : Rules(typeid(Kind), Kind::name), op(std::move(definition)) {
      if constexpr (requires { Kind::is_view; }) is_view = Kind::is_view;
      if constexpr (requires { Kind::is_collective; }) is_collective = Kind::is_collective;
    }

    static InputsOf<Kind, InputType> named(const Types& inputs) {
      return make_operands<InputsOf<Kind, InputType>>(
          [&](size_t position) { return InputType{inputs.at(position), static_cast<int32_t>(position)}; });
    }

    std::string attributes() const override {
      if constexpr (requires { &Kind::attributes; }) return op.attributes();
      return "";
    }
    std::string label([[maybe_unused]] const Types& inputs) const override {
      if constexpr (requires { &Kind::label; }) return op.label(named(inputs));
      return Kind::name;
    }
    std::vector<OutputType> infer(const Types& inputs) const override {
      return list_operands<OutputType>(op.infer(named(inputs)));
    }
    void partition(Partitioner& partitioner, const std::vector<ValueId>& inputs) const override {
      op.partition(partitioner, name_operands<InputsOf<Kind, ValueId>>(inputs));
    }
    ValueId narrow([[maybe_unused]] Partitioner& partitioner,
                   [[maybe_unused]] const std::vector<ValueId>& inputs,
                   [[maybe_unused]] const Cut& cut) const override {
      if constexpr (requires { &Kind::narrow; })
        return op.narrow(partitioner, name_operands<InputsOf<Kind, ValueId>>(inputs), cut);
      return no_value;
    }
    OpCost cost([[maybe_unused]] const Types& inputs, [[maybe_unused]] const Workload& work,
                const std::vector<int64_t>& whole_bytes) const override {
      OpCost result{whole_bytes};
      if constexpr (requires { &Kind::flops; }) result.flops = op.flops(named(inputs), work);
      if constexpr (requires { &Kind::count_bytes; }) {
        auto bytes = name_operands<InputsOf<Kind, int64_t>>(whole_bytes);
        op.count_bytes(named(inputs), work, bytes);
        result.input_bytes = list_operands<int64_t>(bytes);
      }
      return result;
    }

    Kind op;
  };

  std::shared_ptr<const Rules> rules_;
};

}  // namespace infer_dist
