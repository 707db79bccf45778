// Exports a .pt2 program with its dynamic sizes.
//
// The file's ranges promise too much. They are often unbounded, take no account of a convolution
// that needs room, and may give two symbols to sizes that must be equal. So they are tried first.
#include <limpid/graph/export.h>
#include <limpid/interop/pt2.h>
#include "core/check.h"
#include "dispatch/forms.h"
#include "interop/pt2/model.h"

#include <algorithm>

namespace limpid {
namespace {

class Ranges {
 public:
  Ranges(const Pt2Program& program, const pt2::UserInputs& inputs, int64_t max_size)
      : program_(program), dimensions_(inputs.dynamic_dimensions()), examples_(inputs.examples()) {
    const std::vector<std::string> names = inputs.names();
    std::map<std::string, std::size_t> by_formula;
    for (const auto& [input, dim, formula, example, min, max, step] : dimensions_) {
      const auto [entry, is_new] = by_formula.emplace(formula, sizes_.size());
      numbers_.push_back(entry->second);
      if (!is_new) continue;
      const int64_t least = std::min(std::max<int64_t>(min, 1), example);
      const int64_t greatest = std::max(max == INT64_MAX ? max_size : max, example);
      sizes_.push_back({text("{}_{}", names[input], dim), example - (example - least) / step * step,
                        example + (greatest - example) / step * step, step});
      example_.push_back(example);
    }
    tie_sizes();
    for (std::size_t i = 0; i < sizes_.size(); ++i) narrow(i);
    narrow_corner(&DynamicSize::min);
    narrow_corner(&DynamicSize::max);
  }

  DynamicSizes by_input(const std::vector<std::string>& names) const {
    DynamicSizes all;
    for (std::size_t i = 0; i < dimensions_.size(); ++i) {
      all[names[dimensions_[i].input]][dimensions_[i].dim] = sizes_[numbers_[i]];
    }
    return all;
  }

 private:
  bool works_at(const Dims& point) const try {
    std::vector<Tensor> inputs = examples_;
    for (std::size_t i = 0; i < dimensions_.size(); ++i) {
      Tensor& input = inputs[dimensions_[i].input];
      Dims sizes = input.sizes();
      sizes[dimensions_[i].dim] = point[numbers_[i]];
      input = detail::make_meta({sizes, input.dtype()});
    }
    export_program(program_, inputs);
    return true;
  } catch (const Error&) {
    return false;
  }

  bool works_with(std::size_t size, int64_t value) const {
    Dims point = example_;
    point[size] = value;
    return works_at(point);
  }

  // Sizes that cannot change alone, and have one example, are taken to be one.
  void tie_sizes() {
    std::map<int64_t, std::size_t> stuck;
    std::vector<std::size_t> tied = numbers_;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      const DynamicSize& size = sizes_[i];
      const int64_t other = example_[i] + (example_[i] < size.max ? size.step : -size.step);
      if (size.min == size.max || works_with(i, other)) continue;
      const std::size_t first = stuck.emplace(example_[i], i).first->second;
      for (std::size_t d = 0; d < tied.size(); ++d) tied[d] = numbers_[d] == i ? first : tied[d];
    }
    numbers_ = std::move(tied);
  }

  // Bisects for the furthest value at each end that the model takes.
  void narrow(std::size_t i) {
    DynamicSize& size = sizes_[i];
    if (std::ranges::count(numbers_, i) == 0) size.min = size.max = example_[i];
    for (int64_t* end : {&size.min, &size.max}) {
      if (*end == example_[i] || works_with(i, *end)) continue;
      int64_t good = example_[i], bad = *end;
      while (std::abs(bad - good) > size.step) {
        const int64_t middle = good + (bad - good) / size.step / 2 * size.step;
        (works_with(i, middle) ? good : bad) = middle;
      }
      *end = good;
    }
  }

  // The ends may each work alone but not together, as a batch of one with a single pixel.
  void narrow_corner(int64_t DynamicSize::*end) {
    Dims corner;
    for (const DynamicSize& size : sizes_) corner.push_back(size.*end);
    for (std::size_t turn = 0; corner != example_ && !works_at(corner); ++turn) {
      const std::size_t i = sizes_.size() - 1 - turn % sizes_.size();
      const int64_t steps = (example_[i] - corner[i]) / sizes_[i].step;
      sizes_[i].*end = corner[i] += (steps - steps / 2) * sizes_[i].step;
    }
  }

  const Pt2Program& program_;
  std::vector<pt2::UserInputs::Dimension> dimensions_;
  std::vector<Tensor> examples_;
  /// For each dimension, its size.
  std::vector<std::size_t> numbers_;
  std::vector<DynamicSize> sizes_;
  Dims example_;
};

}  // namespace

ExportedProgram Pt2Program::exported(int64_t max_size) const {
  const NoGradGuard inference;
  ExportOptions options{
      .parameters = parameters(), .buffers = buffers(), .input_names = input_names()};
  // What cannot be exported at all is refused here, in its own words.
  ExportedProgram fixed = export_program(*this, example_inputs(), options);
  options.dynamic_sizes =
      Ranges(*this, model_->user_inputs, max_size).by_input(options.input_names);
  if (options.dynamic_sizes.empty()) return fixed;
  return export_program(*this, example_inputs(), options);
}

}  // namespace limpid
