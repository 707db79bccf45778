// Functions that look for elements, and that count them.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Where each value would go in its line of `sorted_sequence`: before equal elements, or with
/// `right` after them.
Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& self, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const Tensor& sorter = {});
Tensor searchsorted(const Tensor& sorted_sequence, const Scalar& self, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const Tensor& sorter = {});
/// `searchsorted` in a vector, with the operands swapped.
Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);
Tensor bucketize(const Scalar& self, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);
/// Whether each of `elements` is among `test_elements`, or with `invert` is not.
Tensor isin(const Tensor& elements, const Tensor& test_elements, bool assume_unique = false,
            bool invert = false);
Tensor isin(const Tensor& elements, const Scalar& test_element, bool assume_unique = false,
            bool invert = false);
Tensor isin(const Scalar& element, const Tensor& test_elements, bool assume_unique = false,
            bool invert = false);
/// The distinct elements, or slices, always sorted; if asked, which of them each original is, and
/// their counts.
std::tuple<Tensor, Tensor, Tensor> _unique2(const Tensor& self, bool sorted = true,
                                            bool return_inverse = false,
                                            bool return_counts = false);
std::tuple<Tensor, Tensor, Tensor> unique_dim(const Tensor& self, int64_t dim, bool sorted = true,
                                              bool return_inverse = false,
                                              bool return_counts = false);
/// The same, but only neighbours are merged, and nothing is sorted.
std::tuple<Tensor, Tensor, Tensor> unique_consecutive(const Tensor& self,
                                                      bool return_inverse = false,
                                                      bool return_counts = false,
                                                      std::optional<int64_t> dim = {});
/// How often each number from 0 to the largest occurs, or the sum of its weights.
Tensor bincount(const Tensor& self, const Tensor& weights = {}, int64_t minlength = 0);
/// Adds a last dimension that has 1 at each element's class. With -1 classes, the largest is read.
Tensor one_hot(const Tensor& self, int64_t num_classes = -1);
/// The same as `nonzero`.
Tensor argwhere(const Tensor& self);
/// For each dimension, the indexes of the true elements.
std::vector<Tensor> where(const Tensor& condition);
/// The first `size` rows of `nonzero`, made up with `fill_value`. Its sizes do not depend on
/// values.
Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value = -1);

}  // namespace limpid
