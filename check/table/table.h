// What the files of rows share.
#pragma once

#include "check/table/sample.h"

namespace limpid::test::rows {

using List = std::vector<std::optional<Recipe>>;
inline constexpr auto None = std::nullopt;

inline Recipe any(const Dims& sizes) { return {sizes}; }
inline Recipe positive(const Dims& sizes) { return {sizes, 1, 4}; }
inline Recipe mask(const Dims& sizes) { return {sizes, 0, 3, kBool}; }
inline Recipe below(int64_t limit, const Dims& sizes) {
  return {sizes, 0, static_cast<double>(limit), kInt64};
}

inline Recipe constant(Recipe recipe) {
  recipe.is_constant = true;
  return recipe;
}

class Table {
 public:
  explicit Table(int64_t side) : n(side) {
    for (const auto family : {&Table::views,
                              &Table::copies,
                              &Table::factories,
                              &Table::pointwise,
                              &Table::reductions,
                              &Table::indexing,
                              &Table::joining,
                              &Table::random,
                              &Table::norms,
                              &Table::losses,
                              &Table::products,
                              &Table::images,
                              &Table::attention,
                              &Table::special_functions,
                              &Table::bits,
                              &Table::activations,
                              &Table::shapes,
                              &Table::statistics,
                              &Table::searching,
                              &Table::combining_writes,
                              &Table::further_factories,
                              &Table::attention_variants,
                              &Table::convolutions,
                              &Table::pooling,
                              &Table::resampling,
                              &Table::padding,
                              &Table::group_norms,
                              &Table::dropouts,
                              &Table::embeddings,
                              &Table::recurrent,
                              &Table::quantization,
                              &Table::pointwise_losses,
                              &Table::contractions,
                              &Table::distances,
                              &Table::linalg}) {
      (this->*family)();
    }
  }

  std::vector<Sample> rows;

 private:
  // Arguments that are left off take their defaults.
  void row(const char* name, std::vector<Term> terms, unsigned quirks = kNoQuirk) {
    Sample sample{name, std::move(terms), quirks};
    const std::vector<Schema::Parameter>& parameters = sample.op().schema.parameters;
    while (sample.terms.size() < parameters.size()) {
      sample.terms.emplace_back(parameters[sample.terms.size()].default_value.value());
    }
    rows.push_back(std::move(sample));
  }
  void each(std::initializer_list<const char*> names, const std::vector<Term>& terms) {
    for (const char* name : names) row(name, terms);
  }

  void views();
  void copies();
  void factories();
  void pointwise();
  void reductions();
  void indexing();
  void joining();
  void random();
  void norms();
  void losses();
  void products();
  void images();
  void attention();

  // composite_rows.cpp
  void special_functions();
  void bits();
  void activations();
  void shapes();
  void statistics();
  void searching();
  void combining_writes();
  void further_factories();

  // layer_rows.cpp
  void attention_variants();
  void convolutions();
  void pooling();
  void resampling();
  void padding();
  void group_norms();
  void dropouts();
  void embeddings();
  void recurrent();
  void quantization();
  void pointwise_losses();

  // linalg_rows.cpp
  void contractions();
  void distances();
  void linalg();

  const int64_t n, m = n + 2;
  const Recipe x = any({n, m}), cube = any({2, n, m}), line = any({m}), column = any({n, 1}),
               number = any({}), nothing = any({0, m}), above_zero = positive({n, m});
};

}  // namespace limpid::test::rows
