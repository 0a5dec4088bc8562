#pragma once

#include <cstdint>
#include <string>

// How to define an op. An op is a plain struct. Its fields are its attributes, and the members below are its
// *rules*, which the graph and the passes call:
//
//   name                    a static string, for dumps and errors
//   Inputs<T>, Outputs<T>   structs with one field of type T for each operand. T is ValueId in a graph,
//                           InputType or OutputType in type inference, and a view in a kernel.
//   infer(in)               checks the inputs' types, and returns the outputs' (core/ir/type_inference.h)
//   partition(p, in)        emits one tensor-parallel rank's part of the node (core/passes/partition.h).
//                           There is no default, so that no op is replicated by accident.
//
// These rules are optional:
//
//   attributes()                   the attributes as text, for --dump-graph and to compare graphs
//   label(in)                      the node's line in a profile; by default its name
//   flops(in, work)                by default none; only GEMMs and attention count theirs
//   count_bytes(in, work, bytes)   corrects the bytes of inputs that the op touches only in part
//   narrow(p, in, cut)             computes only a part of the output, from parts of the inputs; no_value if
//   it
//                                  cannot (Partitioner::narrowed)
//   is_view, is_collective         constants; a view needs no kernel, and a communicator runs a collective
//
// An op's header should include little besides this file, so that its CUDA kernel compiles quickly.

namespace infer_dist {

// The index of a value in its graph. Zero means no value, so an operand that a braced initialiser leaves out
// is absent.
using ValueId = int32_t;
constexpr ValueId no_value = 0;

struct Cut;
struct InputType;
struct OutputType;
struct Workload;
class Partitioner;

template <typename T>
struct NoInputs {};

template <typename T>
struct OneInput {
  T x;
};

template <typename T>
struct OneOutput {
  T y;
};

template <typename Kind, typename T>
using InputsOf = typename Kind::template Inputs<T>;
template <typename Kind, typename T>
using OutputsOf = typename Kind::template Outputs<T>;

}  // namespace infer_dist
