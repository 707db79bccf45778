// libtorch's C++ frontend, on limpid: link to limpid::torch. See docs/libtorch.md.
//
// `torch`, `at` and `c10` all name what is in `limpid`, and the few spellings below. limpid's own
// additions have headers of their own, so that their names cannot clash with a program's.
#pragma once

#include <limpid/data/data.h>
#include <limpid/interop/archive.h>
#include <limpid/limpid.h>
#include <limpid/nn/nn.h>

// Programs count on libtorch to include these.
#include <algorithm>
#include <array>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <limits>
#include <list>
#include <mutex>
#include <numeric>
#include <queue>
#include <random>
#include <set>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <unordered_map>
#include <unordered_set>

namespace limpid::autograd {
using limpid::AutoGradMode;  // NOLINT(misc-unused-using-decls)
using limpid::GradMode;      // NOLINT(misc-unused-using-decls)
}  // namespace limpid::autograd

namespace torch {

using namespace limpid;

// NOLINTBEGIN(misc-unused-using-decls)
using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;
// NOLINTEND(misc-unused-using-decls)
using DeviceIndex = std::int8_t;

/// Turns gradients off. Unlike libtorch's, its tensors may later be used with gradients on.
class InferenceMode {
 public:
  InferenceMode(bool enabled = true) : grad_(!enabled), setting_(is_on_, enabled) {}
  static bool is_enabled() { return is_on_; }

 private:
  static inline thread_local bool is_on_ = false;
  AutoGradMode grad_;
  limpid::detail::Setting<bool> setting_;
};

/// The arguments as `<<` prints them, one after the other.
std::string str(const auto&... parts) {
  std::ostringstream stream;
  ((stream << parts), ...);
  return stream.str();
}

/// The integers from `first` up to, but without, `last`.
template <class T>
struct IntegerRange {
  struct Iterator {
    T operator*() const { return value; }
    Iterator& operator++() { return ++value, *this; }
    bool operator==(const Iterator&) const = default;
    T value;
  };
  Iterator begin() const { return {first}; }
  Iterator end() const { return {std::max(first, last)}; }
  T first, last;
};
template <std::integral T>
IntegerRange<T> irange(T last) {
  return {0, last};
}
template <std::integral T>
IntegerRange<T> irange(std::integral auto first, T last) {
  return {static_cast<T>(first), last};
}

/// A backend that is registered as "cuda" or "mps" counts as that device.
namespace cuda {
inline bool is_available() { return limpid::is_available(kCUDA); }
inline bool cudnn_is_available() { return false; }
inline DeviceIndex device_count() {
  DeviceIndex count = 0;
  while (count < INT8_MAX && limpid::is_available(Device(kCUDA, count))) ++count;
  return count;
}
inline void synchronize(int64_t /*index*/ = -1) { limpid::synchronize(); }
/// Devices draw from the CPU's generator, which only `torch::manual_seed` seeds.
inline void manual_seed(std::uint64_t /*seed*/) {}
inline void manual_seed_all(std::uint64_t /*seed*/) {}
}  // namespace cuda

namespace mps {
inline bool is_available() { return limpid::is_available(kMPS); }
inline void synchronize() { limpid::synchronize(); }
}  // namespace mps

inline bool hasCUDA() { return cuda::is_available(); }
inline bool hasMPS() { return mps::is_available(); }

// Operators run one after the other, on the thread that calls them.
inline void init_num_threads() {}
inline void set_num_interop_threads(int /*count*/) {}
inline int get_num_interop_threads() { return 1; }
/// Runs the whole range on the calling thread.
void parallel_for(int64_t begin, int64_t end, int64_t /*grain_size*/, const auto& body) {
  if (begin < end) body(begin, end);
}

inline DType get_default_dtype() { return kFloat32; }
inline DType typeMetaToScalarType(DType dtype) { return dtype; }
inline DType scalarTypeToTypeMeta(DType dtype) { return dtype; }
inline bool isFloatingType(DType dtype) { return is_floating(dtype); }
inline bool isIntegralType(DType dtype, bool include_bool) {
  return is_integer(dtype) || (include_bool && dtype == kBool);
}
inline std::size_t elementSize(DType dtype) { return element_size(dtype); }

// Functions that are methods in limpid.
#define LIMPID_AS_FUNCTION(method)                                                       \
  template <class... Args>                                                               \
  auto method(const Tensor& self, const Args&... args)->decltype(self.method(args...)) { \
    return self.method(args...);                                                         \
  }
LIMPID_AS_FUNCTION(absolute)
LIMPID_AS_FUNCTION(arccos)
LIMPID_AS_FUNCTION(arcsin)
LIMPID_AS_FUNCTION(arctan)
LIMPID_AS_FUNCTION(arctan2)
LIMPID_AS_FUNCTION(divide)
LIMPID_AS_FUNCTION(greater)
LIMPID_AS_FUNCTION(greater_equal)
LIMPID_AS_FUNCTION(is_floating_point)
LIMPID_AS_FUNCTION(is_nonzero)
LIMPID_AS_FUNCTION(is_same_size)
LIMPID_AS_FUNCTION(less)
LIMPID_AS_FUNCTION(less_equal)
LIMPID_AS_FUNCTION(moveaxis)
LIMPID_AS_FUNCTION(multiply)
LIMPID_AS_FUNCTION(negative)
LIMPID_AS_FUNCTION(not_equal)
LIMPID_AS_FUNCTION(numel)
LIMPID_AS_FUNCTION(size)
LIMPID_AS_FUNCTION(subtract)
LIMPID_AS_FUNCTION(swapdims)
LIMPID_AS_FUNCTION(clamp_)
LIMPID_AS_FUNCTION(exp_)
LIMPID_AS_FUNCTION(fill_)
LIMPID_AS_FUNCTION(sigmoid_)
LIMPID_AS_FUNCTION(tanh_)
LIMPID_AS_FUNCTION(zero_)
LIMPID_AS_FUNCTION(std)
#undef LIMPID_AS_FUNCTION
template <std::size_t N>
Tensor std(const Tensor& self, const int64_t (&dim)[N], const auto&... rest) {
  return self.std(Dims(dim), rest...);
}

namespace special {
#define LIMPID_SPECIAL(name, function) \
  Tensor name(const auto&... args) { return limpid::function(args...); }
LIMPID_SPECIAL(entr, special_entr)
LIMPID_SPECIAL(expit, sigmoid)
LIMPID_SPECIAL(gammaln, lgamma)
LIMPID_SPECIAL(log_ndtr, special_log_ndtr)
LIMPID_SPECIAL(multigammaln, mvlgamma)
LIMPID_SPECIAL(ndtr, special_ndtr)
LIMPID_SPECIAL(ndtri, special_ndtri)
LIMPID_SPECIAL(psi, digamma)
LIMPID_SPECIAL(xlog1py, special_xlog1py)
#undef LIMPID_SPECIAL
// NOLINTBEGIN(misc-unused-using-decls)
using limpid::digamma, limpid::erf, limpid::erfc, limpid::erfinv, limpid::exp2, limpid::expm1,
    limpid::log1p, limpid::log_softmax, limpid::logit, limpid::logsumexp, limpid::polygamma,
    limpid::round, limpid::sinc, limpid::softmax, limpid::xlogy;
// NOLINTEND(misc-unused-using-decls)
}  // namespace special

inline Tensor concatenate(const TensorList& tensors, int64_t dim = 0) { return cat(tensors, dim); }
inline Tensor row_stack(const TensorList& tensors) { return vstack(tensors); }
inline Tensor nll_loss2d(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                         int64_t reduction = Reduction::Mean, int64_t ignore_index = -100) {
  return nll_loss(self, target, weight, reduction, ignore_index);
}
inline bool equal_if_defined(const Tensor& a, const Tensor& b) {
  return a.defined() == b.defined() && (!a.defined() || a.equal(b));
}
inline void print(const Tensor& tensor, int64_t /*line_width*/ = 80) { std::cout << tensor; }

}  // namespace torch

namespace at {
using namespace torch;
}
namespace c10 {
using namespace torch;
}

#define TORCH_API
#define TORCH_ARG LIMPID_ARG
#define TORCH_MODULE LIMPID_MODULE
#define TORCH_MODULE_IMPL LIMPID_MODULE_IMPL
/// `Sequential` sees the defaults of `forward` by itself.
#define FORWARD_HAS_DEFAULT_ARGS(...)

#define AT_ERROR(...) throw ::limpid::Error(::torch::str(__VA_ARGS__))
/// Throws the further arguments as the message, or else the condition's text.
#define TORCH_CHECK(condition, ...)                                                        \
  if (!(condition)) {                                                                      \
    const ::std::string limpid_message = ::torch::str(__VA_ARGS__);                        \
    AT_ERROR(limpid_message.empty() ? "Expected " #condition " to be true, but got false." \
                                    : limpid_message);                                     \
  }
#define TORCH_CHECK_INDEX TORCH_CHECK
#define TORCH_CHECK_TYPE TORCH_CHECK
#define TORCH_CHECK_VALUE TORCH_CHECK
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERT(...)       \
  do {                       \
    TORCH_CHECK(__VA_ARGS__) \
  } while (false)
#define AT_ASSERTM AT_ASSERT
#define TORCH_CHECK_EQ(a, b) AT_ASSERT((a) == (b))
#define TORCH_CHECK_NE(a, b) AT_ASSERT((a) != (b))
#define TORCH_CHECK_LT(a, b) AT_ASSERT((a) < (b))
#define TORCH_CHECK_LE(a, b) AT_ASSERT((a) <= (b))
#define TORCH_CHECK_GT(a, b) AT_ASSERT((a) > (b))
#define TORCH_CHECK_GE(a, b) AT_ASSERT((a) >= (b))
#define TORCH_WARN(...) ::std::cerr << ::torch::str("Warning: ", __VA_ARGS__, '\n')
#define TORCH_WARN_ONCE(...)                                                        \
  do {                                                                              \
    [[maybe_unused]] static const bool limpid_warned = !!(TORCH_WARN(__VA_ARGS__)); \
  } while (false)
