// One model for all of a program's dynamic sizes. Internal to the library.
//
// The program is translated at many sizes, and the models are generalised as captures are. Each
// constant that changes is then computed, from the inputs' shapes, by nodes at the model's start.
#pragma once

#include "graph/program/program.h"
#include "interop/onnx/builder.h"

namespace limpid::to_onnx {

/// `translate` is given the program for one set of sizes, and the answers for its Builder.
Model with_dynamic_axes(const detail::Program& program,
                        detail::FunctionRef<Model(const detail::Program&, Answers*)> translate);

}  // namespace limpid::to_onnx
