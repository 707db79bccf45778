// Recurrent layers, their single steps, and batches of sequences of different lengths.
#pragma once

#include <limpid/nn/layer.h>
#include <limpid/ops/functions.h>

namespace limpid::nn {

namespace utils::rnn {

/// The first step of every sequence, then the second of those that have one, and so on.
class PackedSequence {
 public:
  explicit PackedSequence(Tensor data, Tensor batch_sizes, Tensor sorted_indices = {},
                          Tensor unsorted_indices = {});

  const Tensor& data() const { return data_; }
  /// How many sequences have each step. It stays on the CPU.
  const Tensor& batch_sizes() const { return batch_sizes_; }
  /// The order from longest to shortest, and its inverse; undefined if the batch came sorted.
  const Tensor& sorted_indices() const { return sorted_indices_; }
  const Tensor& unsorted_indices() const { return unsorted_indices_; }
  PackedSequence to(const TensorOptions& options) const;
  PackedSequence cpu() const { return to(kCPU); }

 private:
  Tensor data_, batch_sizes_, sorted_indices_, unsorted_indices_;
};

Tensor invert_permutation(const Tensor& permutation);
using limpid::pad_sequence;
PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths,
                                    bool batch_first = false, bool enforce_sorted = true);
PackedSequence pack_sequence(const std::vector<Tensor>& sequences, bool enforce_sorted = true);
/// Gives the padded batch and the lengths.
std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& sequence,
                                               bool batch_first = false, double padding_value = 0,
                                               std::optional<int64_t> total_length = {});

}  // namespace utils::rnn

struct RNNOptions {
  using nonlinearity_t = std::variant<enumtype::kTanh, enumtype::kReLU>;
  RNNOptions(int64_t input_size, int64_t hidden_size)
      : input_size_(input_size), hidden_size_(hidden_size) {}
  LIMPID_ARG(int64_t, input_size);
  LIMPID_ARG(int64_t, hidden_size);
  LIMPID_ARG(int64_t, num_layers) = 1;
  /// For RNN alone.
  LIMPID_ARG(nonlinearity_t, nonlinearity) = kTanh;
  LIMPID_ARG(bool, bias) = true;
  LIMPID_ARG(bool, batch_first) = false;
  LIMPID_ARG(double, dropout) = 0;
  LIMPID_ARG(bool, bidirectional) = false;
  /// For LSTM alone.
  LIMPID_ARG(int64_t, proj_size) = 0;
};
struct RNNCellOptions {
  RNNCellOptions(int64_t input_size, int64_t hidden_size)
      : input_size_(input_size), hidden_size_(hidden_size) {}
  LIMPID_ARG(int64_t, input_size);
  LIMPID_ARG(int64_t, hidden_size);
  LIMPID_ARG(bool, bias) = true;
  /// For RNNCell alone.
  LIMPID_ARG(RNNOptions::nonlinearity_t, nonlinearity) = kTanh;
};
using LSTMOptions = RNNOptions;
using GRUOptions = RNNOptions;
using LSTMCellOptions = RNNCellOptions;
using GRUCellOptions = RNNCellOptions;

namespace detail {

/// Each is its number of gates.
enum class Unit : std::uint8_t { RNN = 1, GRU = 3, LSTM = 4 };

/// An LSTM's state is (h, c), and the others' is h. A state that is not given is zero.
template <Unit kUnit>
using State = std::conditional_t<kUnit == Unit::LSTM, TensorPair, Tensor>;
template <Unit kUnit>
using GivenState = std::conditional_t<kUnit == Unit::LSTM, std::optional<TensorPair>, Tensor>;

template <class Self, Unit kUnit>
class Recurrent : public Cloneable<Self> {
 public:
  explicit Recurrent(const RNNOptions& given);
  Recurrent(int64_t input_size, int64_t hidden_size)
      : Recurrent(RNNOptions(input_size, hidden_size)) {}

  /// Gives the last layer's output at every step, and each layer's last state.
  std::tuple<Tensor, State<kUnit>> forward(const Tensor& x, const GivenState<kUnit>& hx = {});
  std::tuple<utils::rnn::PackedSequence, State<kUnit>> forward_with_packed_input(
      const utils::rnn::PackedSequence& x, const GivenState<kUnit>& hx = {});
  std::vector<Tensor> all_weights() const { return this->parameters(false); }
  /// Only cuDNN needs this.
  void flatten_parameters() {}
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  RNNOptions options;
};

template <class Self, Unit kUnit>
class RecurrentCell : public Cloneable<Self> {
 public:
  explicit RecurrentCell(const RNNCellOptions& given);
  RecurrentCell(int64_t input_size, int64_t hidden_size)
      : RecurrentCell(RNNCellOptions(input_size, hidden_size)) {}

  State<kUnit> forward(const Tensor& x, const GivenState<kUnit>& hx = {});
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  RNNCellOptions options;
  Tensor weight_ih, weight_hh, bias_ih, bias_hh;
};

}  // namespace detail

LIMPID_LAYER_OF(RNN, Recurrent, detail::Unit::RNN);
LIMPID_LAYER_OF(GRU, Recurrent, detail::Unit::GRU);
LIMPID_LAYER_OF(LSTM, Recurrent, detail::Unit::LSTM);
LIMPID_LAYER_OF(RNNCell, RecurrentCell, detail::Unit::RNN);
LIMPID_LAYER_OF(GRUCell, RecurrentCell, detail::Unit::GRU);
LIMPID_LAYER_OF(LSTMCell, RecurrentCell, detail::Unit::LSTM);

}  // namespace limpid::nn
