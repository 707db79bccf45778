#include <limpid/nn/recurrent.h>

#include <limpid/dispatch/ops/literals.h>
#include "nn/parts.h"

namespace limpid::nn {

using detail::expect;
using Tensors = std::vector<Tensor>;

namespace {

// Consecutive steps that the same sequences have. In a packed batch they are one dense block.
struct Run {
  int64_t steps, sequences;
};

std::vector<Run> runs_of(const Tensor& batch_sizes) {
  std::vector<Run> runs;
  for (const int64_t count : batch_sizes.to_vector<int64_t>()) {
    if (runs.empty() || runs.back().sequences != count) runs.push_back({0, count});
    ++runs.back().steps;
  }
  return runs;
}

// Packed data as blocks of sizes [steps, sequences, ...].
Tensors blocks_of(const Tensor& data, const std::vector<Run>& runs) {
  Dims rows;
  for (const Run& run : runs) rows.push_back(run.steps * run.sequences);
  Tensors blocks = data.split_with_sizes(rows);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    blocks[i] = blocks[i].unflatten(0, {runs[i].steps, runs[i].sequences});
  }
  return blocks;
}

Tensor reordered(const Tensor& tensor, int64_t dim, const Tensor& order) {
  return order.defined() ? tensor.index_select(dim, order.to(tensor.device())) : tensor;
}

}  // namespace

namespace utils::rnn {

Tensor invert_permutation(const Tensor& permutation) {
  return permutation.defined() ? permutation.argsort() : Tensor();
}

PackedSequence::PackedSequence(Tensor data, Tensor batch_sizes, Tensor sorted_indices,
                               Tensor unsorted_indices)
    : data_(std::move(data)),
      batch_sizes_(std::move(batch_sizes)),
      sorted_indices_(std::move(sorted_indices)),
      unsorted_indices_(std::move(unsorted_indices)) {
  expect("PackedSequence", batch_sizes_.dim() == 1 && batch_sizes_.numel() > 0,
         "expected a batch size for each step, got sizes {}", batch_sizes_.sizes());
  if (!unsorted_indices_.defined()) unsorted_indices_ = invert_permutation(sorted_indices_);
}

PackedSequence PackedSequence::to(const TensorOptions& options) const {
  const Tensor data = data_.to(options);
  const auto moved = [&](const Tensor& order) {
    return order.defined() ? order.to(data.device()) : order;
  };
  return PackedSequence(data, batch_sizes_, moved(sorted_indices_), moved(unsorted_indices_));
}

PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths, bool batch_first,
                                    bool enforce_sorted) {
  constexpr std::string_view kName = "pack_padded_sequence";
  const int64_t batch_dim = batch_first ? 0 : 1;
  expect(kName, input.dim() >= 2 && input.numel() > 0 && lengths.sizes() == input.size(batch_dim),
         "expected a batch of sequences and a length for each, got sizes {} and {}", input.sizes(),
         lengths.sizes());
  Tensor sorted = lengths.to(kCPU, kInt64), order;
  if (!enforce_sorted) std::tie(sorted, order) = sorted.sort(-1, true);
  const Tensor padded = reordered(batch_first ? input.transpose(0, 1) : input, 1, order);
  const auto each = sorted.to_vector<int64_t>();
  expect(kName, std::ranges::is_sorted(each, std::greater()),
         "expected lengths from longest to shortest, got {}; pass enforce_sorted = false",
         Dims(each));
  expect(kName, each.back() > 0 && each.front() <= padded.size(0),
         "expected lengths from 1 to {}, got {}", padded.size(0), Dims(each));
  std::vector<int64_t> batch_sizes;
  Tensors blocks;
  for (int64_t count = std::ssize(each); count > 0; --count) {
    const int64_t start = std::ssize(batch_sizes), end = each[count - 1];
    if (end > start)
      blocks.push_back(padded.slice(0, start, end).narrow(1, 0, count).flatten(0, 1));
    batch_sizes.resize(end, count);
  }
  return PackedSequence(cat(blocks), tensor(batch_sizes),
                        order.defined() ? order.to(input.device()) : order);
}

PackedSequence pack_sequence(const Tensors& sequences, bool enforce_sorted) {
  std::vector<int64_t> lengths;
  lengths.reserve(sequences.size());
  for (const Tensor& sequence : sequences) lengths.push_back(sequence.size(0));
  return pack_padded_sequence(pad_sequence(sequences), tensor(lengths), false, enforce_sorted);
}

std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& sequence, bool batch_first,
                                               double padding_value,
                                               std::optional<int64_t> total_length) {
  const int64_t longest = sequence.batch_sizes().size(0);
  expect("pad_packed_sequence", total_length.value_or(longest) >= longest,
         "expected a total_length of at least {}, got {}", longest, total_length.value_or(0));
  const std::vector<Run> runs = runs_of(sequence.batch_sizes());
  const int64_t batch = runs[0].sequences;
  const auto extended = [&](const Tensor& block, int64_t dim, int64_t size) {
    Dims amounts = Dims::filled(2 * (block.dim() - dim), 0);
    amounts.back() = size - block.size(dim);
    return constant_pad_nd(block, amounts, padding_value);
  };
  Tensors blocks = blocks_of(sequence.data(), runs);
  for (Tensor& block : blocks) block = extended(block, 1, batch);
  const Tensor padded = extended(cat(blocks), 0, total_length.value_or(longest));
  const Tensor lengths = (sequence.batch_sizes().unsqueeze(1) > arange(batch)).sum(0);
  return {reordered(batch_first ? padded.transpose(0, 1) : padded, batch_first ? 0 : 1,
                    sequence.unsorted_indices()),
          reordered(lengths, 0, sequence.unsorted_indices())};
}

}  // namespace utils::rnn

namespace detail {
namespace {

// Here a state is a list: {h}, or {h, c}.
struct Output {
  Tensor steps;
  Tensors state;
};

const char* name_of(Unit unit) {
  return unit == Unit::LSTM ? "LSTM" : unit == Unit::GRU ? "GRU" : "RNN";
}

bool uses_relu(const auto& options) {
  return std::holds_alternative<enumtype::kReLU>(options.nonlinearity());
}

void require_suited(Unit unit, const auto& o) {
  expect(name_of(unit), o.hidden_size() > 0, "expected a positive hidden_size, got {}",
         o.hidden_size());
  expect(name_of(unit), unit == Unit::RNN || !uses_relu(o), "only an RNN takes a nonlinearity");
}

int64_t directions(const RNNOptions& o) { return o.bidirectional() ? 2 : 1; }
int64_t output_width(const RNNOptions& o) {
  return o.proj_size() > 0 ? o.proj_size() : o.hidden_size();
}

void register_weights(Module& owner, Unit unit, const RNNOptions& o) {
  require_suited(unit, o);
  expect(name_of(unit), o.num_layers() > 0 && o.dropout() >= 0 && o.dropout() <= 1,
         "expected at least 1 layer and a dropout from 0 to 1, got {} and {}", o.num_layers(),
         o.dropout());
  expect(name_of(unit),
         o.proj_size() == 0 ||
             (unit == Unit::LSTM && o.proj_size() > 0 && o.proj_size() < o.hidden_size()),
         "expected a proj_size of 0, or for an LSTM one below {}, got {}", o.hidden_size(),
         o.proj_size());
  const int64_t rows = static_cast<int64_t>(unit) * o.hidden_size(), width = output_width(o);
  for (int64_t layer = 0; layer < o.num_layers(); ++layer) {
    for (int64_t direction = 0; direction < directions(o); ++direction) {
      const auto add = [&](const char* name, const Dims& sizes, bool wanted) {
        if (!wanted) return;
        add_parameter(owner, text("{}_l{}{}", name, layer, direction == 0 ? "" : "_reverse"),
                      sizes);
      };
      add("weight_ih", {rows, layer == 0 ? o.input_size() : width * directions(o)}, true);
      add("weight_hh", {rows, width}, true);
      add("bias_ih", rows, o.bias());
      add("bias_hh", rows, o.bias());
      add("weight_hr", {width, o.hidden_size()}, o.proj_size() > 0);
    }
  }
}

Tensors as_list(const Tensor& h) { return h.defined() ? Tensors{h} : Tensors(); }
Tensors as_list(const std::optional<TensorPair>& state) {
  return state ? Tensors{std::get<0>(*state), std::get<1>(*state)} : Tensors();
}

template <Unit kUnit>
State<kUnit> from_list(const Tensors& state) {
  if constexpr (kUnit == Unit::LSTM) {
    return {state[0], state[1]};
  } else {
    return state[0];
  }
}

Tensors first_state(Unit unit, const RNNOptions& o, const Tensor& x, int64_t batch, Tensors given) {
  const bool is_given = !given.empty();
  for (std::size_t i = 0; i < (unit == Unit::LSTM ? 2 : 1); ++i) {
    const Dims sizes{o.num_layers() * directions(o), batch,
                     i == 0 ? output_width(o) : o.hidden_size()};
    if (!is_given) given.push_back(x.new_zeros(sizes));
    expect(name_of(unit), given[i].sizes() == sizes, "expected a state of sizes {}, got {}", sizes,
           given[i].sizes());
  }
  return given;
}

Output run_dense(Unit unit, const RNNOptions& o, const Tensor& x, const Tensors& state,
                 const Tensors& weights, bool training) {
  if (unit == Unit::LSTM) {
    const auto [steps, h, c] = lstm(x, state, weights, o.bias(), o.num_layers(), o.dropout(),
                                    training, o.bidirectional(), o.batch_first());
    return {steps, {h, c}};
  }
  const auto function = unit == Unit::GRU ? gru : uses_relu(o) ? rnn_relu : rnn_tanh;
  const auto [steps, h] = function(x, state[0], weights, o.bias(), o.num_layers(), o.dropout(),
                                   training, o.bidirectional(), o.batch_first());
  return {steps, {h}};
}

// One layer in one direction, a block at a time. A sequence that a block lacks keeps its state.
Output sweep_packed(Unit unit, RNNOptions o, Tensors blocks, Tensors state, const Tensors& weights,
                    bool backwards) {
  o.num_layers(1).bidirectional(false).batch_first(false);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    Tensor& block = blocks[backwards ? blocks.size() - 1 - i : i];
    const int64_t present = block.size(1);
    Tensors active;
    for (const Tensor& part : state) active.push_back(part.narrow(1, 0, present));
    const Output out =
        run_dense(unit, o, backwards ? block.flip(0) : block, active, weights, false);
    block = (backwards ? out.steps.flip(0) : out.steps).flatten(0, 1);
    for (std::size_t k = 0; k < state.size(); ++k) {
      state[k] = state[k].slice_scatter(out.state[k], 1, 0, present);
    }
  }
  return {cat(blocks), state};
}

Output run_packed(Unit unit, const RNNOptions& o, const utils::rnn::PackedSequence& x,
                  const Tensors& given, const Tensors& weights, bool training) {
  const std::vector<Run> runs = runs_of(x.batch_sizes());
  Tensors first = first_state(unit, o, x.data(), runs[0].sequences, given);
  for (Tensor& part : first) part = reordered(part, 1, x.sorted_indices());
  const int64_t each = std::ssize(weights) / first[0].size(0);
  Output result{x.data()};
  std::vector<Tensors> last(first.size());
  for (int64_t layer = 0; layer < o.num_layers(); ++layer) {
    const Tensors blocks =
        blocks_of(dropout(result.steps, o.dropout(), training && layer > 0), runs);
    Tensors outputs;
    for (int64_t i = layer * directions(o); i < (layer + 1) * directions(o); ++i) {
      Tensors state;
      for (const Tensor& part : first) state.push_back(part.narrow(0, i, 1));
      const Tensors own(weights.begin() + i * each, weights.begin() + (i + 1) * each);
      const Output out = sweep_packed(unit, o, blocks, state, own, i % directions(o) == 1);
      outputs.push_back(out.steps);
      for (std::size_t k = 0; k < last.size(); ++k) last[k].push_back(out.state[k]);
    }
    result.steps = cat(outputs, 1);
  }
  for (const Tensors& parts : last) {
    result.state.push_back(reordered(cat(parts), 1, x.unsorted_indices()));
  }
  return result;
}

}  // namespace

template <class Self, Unit kUnit>
Recurrent<Self, kUnit>::Recurrent(const RNNOptions& given) : options(given) {
  Recurrent::reset();
}

template <class Self, Unit kUnit>
void Recurrent<Self, kUnit>::reset() {
  register_weights(*this, kUnit, options);
  reset_parameters();
}

template <class Self, Unit kUnit>
void Recurrent<Self, kUnit>::reset_parameters() {
  draw_for_fan(options.hidden_size(), all_weights());
}

template <class Self, Unit kUnit>
std::tuple<Tensor, State<kUnit>> Recurrent<Self, kUnit>::forward(const Tensor& x,
                                                                 const GivenState<kUnit>& hx) {
  expect(name_of(kUnit), x.dim() == 3 && x.size(2) == options.input_size(),
         "expected 3 dimensions, the last of {} features, got sizes {}", options.input_size(),
         x.sizes());
  const Tensors state =
      first_state(kUnit, options, x, x.size(options.batch_first() ? 0 : 1), as_list(hx));
  const Output out = run_dense(kUnit, options, x, state, all_weights(), this->is_training());
  return {out.steps, from_list<kUnit>(out.state)};
}

template <class Self, Unit kUnit>
std::tuple<utils::rnn::PackedSequence, State<kUnit>>
Recurrent<Self, kUnit>::forward_with_packed_input(const utils::rnn::PackedSequence& x,
                                                  const GivenState<kUnit>& hx) {
  const Output out = run_packed(kUnit, options, x, as_list(hx), all_weights(), this->is_training());
  return {utils::rnn::PackedSequence(out.steps, x.batch_sizes(), x.sorted_indices(),
                                     x.unsorted_indices()),
          from_list<kUnit>(out.state)};
}

template <class Self, Unit kUnit>
void Recurrent<Self, kUnit>::pretty_print(std::ostream& stream) const {
  print_layer(stream, name_of(kUnit),
              {{"input_size", options.input_size()},
               {"hidden_size", options.hidden_size()},
               {"num_layers", options.num_layers()},
               {"bias", options.bias()},
               {"batch_first", options.batch_first()},
               {"dropout", options.dropout()},
               {"bidirectional", options.bidirectional()},
               {"proj_size", options.proj_size(), options.proj_size() > 0}});
}

template <class Self, Unit kUnit>
RecurrentCell<Self, kUnit>::RecurrentCell(const RNNCellOptions& given) : options(given) {
  RecurrentCell::reset();
}

template <class Self, Unit kUnit>
void RecurrentCell<Self, kUnit>::reset() {
  require_suited(kUnit, options);
  const int64_t rows = static_cast<int64_t>(kUnit) * options.hidden_size();
  weight_ih = add_parameter(*this, "weight_ih", {rows, options.input_size()});
  weight_hh = add_parameter(*this, "weight_hh", {rows, options.hidden_size()});
  bias_ih = add_parameter(*this, "bias_ih", rows, options.bias());
  bias_hh = add_parameter(*this, "bias_hh", rows, options.bias());
  reset_parameters();
}

template <class Self, Unit kUnit>
void RecurrentCell<Self, kUnit>::reset_parameters() {
  draw_for_fan(options.hidden_size(), this->parameters(false));
}

template <class Self, Unit kUnit>
State<kUnit> RecurrentCell<Self, kUnit>::forward(const Tensor& x, const GivenState<kUnit>& hx) {
  Tensors state = as_list(hx);
  if (x.dim() == 1) {
    for (Tensor& part : state) part = part.unsqueeze(0);
    state = as_list(forward(x.unsqueeze(0), state.empty() ? hx : from_list<kUnit>(state)));
    for (Tensor& part : state) part = part.squeeze(0);
    return from_list<kUnit>(state);
  }
  if (state.empty()) state.assign(2, x.new_zeros({x.size(0), options.hidden_size()}));
  if constexpr (kUnit == Unit::LSTM) {
    return lstm_cell(x, state, weight_ih, weight_hh, bias_ih, bias_hh);
  } else {
    const auto step = kUnit == Unit::GRU   ? gru_cell
                      : uses_relu(options) ? rnn_relu_cell
                                           : rnn_tanh_cell;
    return step(x, state[0], weight_ih, weight_hh, bias_ih, bias_hh);
  }
}

template <class Self, Unit kUnit>
void RecurrentCell<Self, kUnit>::pretty_print(std::ostream& stream) const {
  print_layer(stream, text("{}Cell", name_of(kUnit)),
              {{"", options.input_size()},
               {"", options.hidden_size()},
               {"bias", false, !options.bias()},
               {"nonlinearity", options.nonlinearity(), uses_relu(options)}});
}

template class Recurrent<RNNImpl, Unit::RNN>;
template class Recurrent<GRUImpl, Unit::GRU>;
template class Recurrent<LSTMImpl, Unit::LSTM>;
template class RecurrentCell<RNNCellImpl, Unit::RNN>;
template class RecurrentCell<GRUCellImpl, Unit::GRU>;
template class RecurrentCell<LSTMCellImpl, Unit::LSTM>;

}  // namespace detail
}  // namespace limpid::nn
