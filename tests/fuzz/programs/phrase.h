// The kinds of step that programs are made of. Each is one C++ expression, which is both compiled
// and kept as text, so a printed program does what the program did.
#pragma once

#include "program.h"

namespace limpid::fuzz {

class Chooser;

/// The names that a phrase's expression may use, with those of Numbers.
struct Terms {
  Trial& trial;
  /// All the operands, and the first five.
  const Tensors& all;
  const Tensor &a, &b, &c, &d, &e;
  /// The step's first body as a block, and its first two as functions.
  Block block;
  Function first, second;
  Function& f;
};

struct Expression {
  std::string_view text;
  /// Gives the results that get variables.
  Tensors (*run)(const Terms& terms, const Numbers& numbers);
  /// Whether its value is a list of tensors.
  bool is_list = false;

  bool has_block() const { return text.find("block") != std::string_view::npos; }
};

#define LIMPID_EXPRESSION(text, is_list, ...)                                                 \
  Expression {                                                                                \
    text,                                                                                     \
        [](const Terms& terms, const Numbers& own) {                                          \
          [[maybe_unused]] const auto& [trial, all, a, b, c, d, e, block, first, second, f] = \
              terms;                                                                          \
          [[maybe_unused]] const auto& [i, j, k, dims, strides, dtype, name] = own;           \
          __VA_ARGS__;                                                                        \
        },                                                                                    \
        is_list                                                                               \
  }
#define GIVES(...) LIMPID_EXPRESSION(#__VA_ARGS__, false, return Tensors{__VA_ARGS__})
#define GIVES_EACH(...) LIMPID_EXPRESSION(#__VA_ARGS__, true, return __VA_ARGS__)
#define DOES(...) LIMPID_EXPRESSION(#__VA_ARGS__, false, __VA_ARGS__; return Tensors())

struct Phrase {
  Expression expression;
  /// Picks operands, numbers and bodies that the expression is likely to accept.
  void (*choose)(Chooser& chooser);
};

/// Each program has its own mix of these, so that rare combinations come up.
enum Topic : std::uint8_t {
  kViews,
  kStorageViews,
  kMetadata,
  kReads,
  kWrites,
  kRandom,
  kUsers,
  kGradients,
  kBlocks,
  kFaults,
  kControl,
  kAttempts,
  kLeaves,
  kState,
  kLayers,
  kSamples,
  kTopicCount
};

const std::vector<Phrase>& vocabulary(Topic topic);

/// Two of its topics, which have files of their own.
std::vector<Phrase> layers();
std::vector<Phrase> samples();

}  // namespace limpid::fuzz
