// The further names that ATen has for its operators, and that an exported program may therefore
// use.
#include <limpid/dispatch/registry.h>

namespace limpid {
namespace {

// clang-format off
constexpr std::pair<std::string_view, std::string_view> kSynonyms[]{
    // Pointwise
    {"absolute", "abs"}, {"arccos", "acos"}, {"arccosh", "acosh"}, {"arcsin", "asin"},
    {"arcsinh", "asinh"}, {"arctan", "atan"}, {"arctan2", "atan2"}, {"arctanh", "atanh"},
    {"clip", "clamp"}, {"divide", "div"}, {"fix", "trunc"}, {"greater", "gt"},
    {"greater_equal", "ge"}, {"less", "lt"}, {"less_equal", "le"}, {"max.other", "maximum"},
    {"min.other", "minimum"}, {"multiply", "mul"}, {"negative", "neg"}, {"not_equal", "ne"},
    {"sgn", "sign"}, {"subtract", "sub"}, {"true_divide", "div"},
    // Python's operators
    {"__and__", "bitwise_and"}, {"__iand__", "bitwise_and_"}, {"__or__", "bitwise_or"},
    {"__ior__", "bitwise_or_"}, {"__xor__", "bitwise_xor"}, {"__ixor__", "bitwise_xor_"},
    {"__lshift__.Tensor", "bitwise_left_shift.Tensor"},
    {"__lshift__.Scalar", "bitwise_left_shift.Tensor_Scalar"},
    {"__ilshift__.Tensor", "bitwise_left_shift_.Tensor"},
    {"__ilshift__.Scalar", "bitwise_left_shift_.Tensor_Scalar"},
    {"__rshift__.Tensor", "bitwise_right_shift.Tensor"},
    {"__rshift__.Scalar", "bitwise_right_shift.Tensor_Scalar"},
    {"__irshift__.Tensor", "bitwise_right_shift_.Tensor"},
    {"__irshift__.Scalar", "bitwise_right_shift_.Tensor_Scalar"},
    // torch.special
    {"special_erf", "erf"}, {"special_erfc", "erfc"}, {"special_exp2", "exp2"},
    {"special_expit", "sigmoid"}, {"special_expm1", "expm1"}, {"special_log1p", "log1p"},
    {"special_log_softmax", "log_softmax.int"}, {"special_logit", "logit"},
    {"special_logsumexp", "logsumexp"}, {"special_sinc", "sinc"},
    {"special_softmax", "softmax.int"}, {"special_xlogy", "xlogy.Tensor"},
    {"special_digamma", "digamma"}, {"special_erfinv", "erfinv"}, {"special_gammaln", "lgamma"},
    {"special_multigammaln", "mvlgamma"}, {"special_polygamma", "polygamma"},
    {"special_psi", "digamma"}, {"special_round", "round"}, {"trapz", "trapezoid"},
    // Shapes
    {"adjoint", "mT"}, {"mH", "mT"}, {"matrix_H", "t"}, {"broadcast_to", "expand"},
    {"concat", "cat"}, {"concatenate", "cat"}, {"meshgrid", "meshgrid.indexing"},
    {"moveaxis", "movedim"}, {"row_stack", "vstack"}, {"swapdims", "transpose.int"},
    {"argwhere", "nonzero"}, {"empty.memory_format", "empty"},
    // These change nothing, as no dtype is complex.
    {"conj", "alias"}, {"real", "alias"}, {"positive", "alias"}, {"resolve_conj", "alias"},
    {"resolve_neg", "alias"},
    // These skip checks in PyTorch, and make them here.
    {"unsafe_chunk", "chunk"}, {"unsafe_split", "split"},
    {"unsafe_split_with_sizes", "split_with_sizes"}, {"_unsafe_index", "index"},
    {"_unsafe_index_put", "index_put"},
};
// clang-format on

}  // namespace

void declare_synonyms() {
  for (const auto& [synonym, name] : kSynonyms) detail::add_synonym(synonym, name);
}

}  // namespace limpid
