// Writes a program step by step, and runs each step eagerly as it goes, so that the next can be
// chosen to fit the tensors that there are.
#pragma once

#include <array>
#include <random>

#include "phrase.h"

namespace limpid::fuzz {

class Generator {
 public:
  explicit Generator(std::uint64_t seed);
  Program write();

  /// From 0 to `bound` - 1; 0 if there is no such number.
  int64_t below(int64_t bound) { return bound > 0 ? static_cast<int64_t>(bits_() % bound) : 0; }
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }
  bool has_gradients() const { return has_gradients_; }
  /// If so, a result may have a history for a course that was not taken.
  bool may_branch() const { return weights_[kControl] > 0; }
  /// Whether the function under test may depend on elements.
  bool has_state() const { return weights_[kState] > 0; }
  bool is_large() const { return most_elements_ > kFewElements; }
  Dims some_sizes();
  /// Of a batch of images, and of its channels alone.
  Dims some_image();
  int64_t some_channels();
  DType some_dtype();
  DType some_float();
  /// The float dtype of most of the program's tensors.
  DType usual_dtype() const { return usual_dtype_; }

 private:
  friend class Chooser;
  using Test = std::function<bool(const Tensor&)>;
  /// The limits on a result's elements. With the second, kernels pack and tile their operands, and
  /// with the third they use threads.
  static constexpr int64_t kFewElements = 300, kManyElements = 20000, kMostElements = 300000;

  const Tensor& value(Variable variable) const { return machine_.variables[variable]; }
  Variable declare(const Tensor& tensor);
  /// A variable in sight, more likely a recent one.
  std::optional<Variable> find(const Test& test);
  Variable fresh(const Dims& sizes, DType dtype, bool may_learn = false);
  /// Adds a step that has no operands. The function under test may close over its result instead,
  /// as a layer does over a weight.
  Variable add_source(Step step, bool may_learn);

  /// Runs the step, and adds it unless it is refused or its results are too large or not finite.
  bool add(Step step);
  void add_refused(Step step, std::string_view refusal);
  /// For a step that cannot be refused and gives one tensor.
  Variable add_sure(Step step);
  void add_some(int64_t count);
  void add_one(Topic topic);
  Body block(const Block& fill);
  /// `fill` is given the parameters, and says which variables to return.
  Body function(const Tensors& samples, const std::function<Variables(const Variables&)>& fill);
  Variables some_variables(int64_t count);

  void add_inputs();
  void add_function(const Variables& arguments);
  void add_call(const Variables& arguments);
  void add_aftermath();
  Variables other_arguments(const Variables& arguments);

  std::mt19937_64 bits_;
  std::array<int64_t, kTopicCount> weights_{};
  const int64_t most_elements_;
  const bool has_gradients_;
  DType usual_dtype_ = kFloat64;
  Trial trial_{{Way::Plain}};
  Machine machine_{trial_};
  /// Where steps go now, and the variables that they may use.
  std::vector<Step>* steps_ = nullptr;
  Variables in_sight_;
  /// The program's own steps, and the variables that `add_source` has put there.
  std::vector<Step>* outermost_ = nullptr;
  Variables closed_over_;
  /// The results of the attempts in the function under test, which it returns.
  Variables outcomes_;
  int depth_ = 0;
  bool is_in_function_ = false, is_in_attempt_ = false, is_in_body_ = false;
};

/// Fills in one step.
class Chooser {
 public:
  Chooser(Generator& generator, Step& step) : n(step.numbers), dice(generator), step_(step) {}

  // Each of these adds an operand, and gives its present value.

  Tensor any();
  /// With at least this many dimensions.
  Tensor ranked(int64_t rank);
  /// Most likely one that can be written.
  Tensor target(int64_t rank = 0);
  Tensor like(const Dims& sizes, DType dtype);
  Tensor like(const Tensor& other) { return like(other.sizes(), other.dtype()); }
  /// One that broadcasts to the other's sizes.
  Tensor fitting(const Tensor& other);
  /// Floats, with elements and with at least this many dimensions.
  Tensor floats(int64_t rank);
  /// Floats with elements and four dimensions.
  Tensor image();
  /// A new one that needs no gradient.
  Tensor constant(const Dims& sizes, DType dtype);
  /// One that is made of another variable's elements.
  Tensor derived(const Dims& sizes, DType dtype);
  /// The operand that the step's row of the table has in this place, perhaps in another layout.
  Tensor drawn(DType dtype, bool may_learn);

  /// One whose storage no other variable has.
  Tensor unshared();
  /// These two share no storage with an earlier operand.
  Tensor carried();
  Tensor rows();
  Tensor last() const { return dice.value(step_.operands.back()); }
  int64_t dim_of(const Tensor& tensor) { return dice.below(tensor.dim()); }
  /// Adds a body of a few steps, which are run as they are chosen.
  void block();
  void attempted_block();
  /// Adds a branch or a loop's body, which takes tensors like the samples. It returns some like
  /// those `wanted` and then `more` of any kind, and this gives them.
  Tensors body(const Tensors& samples, const Tensors& wanted, int64_t more);

  Numbers& n;
  Generator& dice;

 private:
  Tensor take(std::optional<Variable> found, const Dims& sizes = {}, DType dtype = kFloat64);
  Tensor apart(const std::function<bool(const Tensor&)>& test);
  Variables closure();

  Step& step_;
  Variables closure_;
};

}  // namespace limpid::fuzz
