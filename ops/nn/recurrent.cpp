// Recurrent layers. A layer multiplies its whole input at once, so a step is one product of the
// state and a few pointwise operators. An LSTM without projections takes all its steps in one call.
#include <limpid/ops/recurrent.h>

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

// `c` is an LSTM's alone.
struct State {
  Tensor h, c;
};

struct Weights {
  Tensor w_ih, w_hh, b_ih, b_hh, w_hr;
};

// A step gets what the input and the old state add to the gates, each [batch, gates * size].
struct Cell {
  const char* name;
  int64_t gates;
  State (*step)(const Tensor& of_input, const Tensor& of_state, const State& old);

  bool has_memory() const { return gates == 4; }
};

State lstm_step(const Tensor& of_input, const Tensor& of_state, const State& old) {
  const Tensors gate = (of_input + of_state).chunk(4, 1);
  const Tensor c = addcmul(gate[1].sigmoid() * old.c, gate[0].sigmoid(), gate[2].tanh());
  return {gate[3].sigmoid() * c.tanh(), c};
}

State gru_step(const Tensor& of_input, const Tensor& of_state, const State& old) {
  const Tensors x = of_input.chunk(3, 1), h = of_state.chunk(3, 1);
  const Tensor fresh = addcmul(x[2], (x[0] + h[0]).sigmoid(), h[2]).tanh();
  return {addcmul(fresh, (x[1] + h[1]).sigmoid(), old.h - fresh)};
}

template <Tensor (*kActivation)(const Tensor&)>
State plain_step(const Tensor& of_input, const Tensor& of_state, const State& /*old*/) {
  return {kActivation(of_input + of_state)};
}

constexpr Cell kLstm{"lstm", 4, lstm_step}, kGru{"gru", 3, gru_step};
constexpr Cell kTanh{"rnn_tanh", 1, plain_step<tanh>}, kRelu{"rnn_relu", 1, plain_step<relu>};

void check(const Cell& cell, const Weights& weights, const Tensor& input, const State& state) {
  const Tensor& widest = cell.has_memory() ? state.c : state.h;
  for (const Tensor* each : {&state.h, &widest}) {
    require(each->dim() == 2 && each->size(0) == input.size(-2) && each->size(1) > 0,
            "expected a state for each of {} sequences, got sizes {}", input.size(-2),
            each->sizes());
  }
  const int64_t rows = cell.gates * widest.size(1);
  const auto expect = [](const char* name, const Tensor& given, const Dims& sizes) {
    require(given.sizes() == sizes, "expected a {} of sizes {}, got {}", name, sizes,
            given.sizes());
  };
  expect("w_ih", weights.w_ih, {rows, input.size(-1)});
  expect("w_hh", weights.w_hh, {rows, state.h.size(1)});
  if (weights.b_ih.defined()) expect("b_ih", weights.b_ih, rows);
  if (weights.b_hh.defined()) expect("b_hh", weights.b_hh, rows);
  if (weights.w_hr.defined())
    return expect("w_hr", weights.w_hr, {state.h.size(1), widest.size(1)});
  expect("state h", state.h, widest.sizes());
}

State advance(const Cell& cell, const Weights& weights, const Tensor& of_input, const State& old) {
  State next = cell.step(of_input, linear(old.h, weights.w_hh, weights.b_hh), old);
  if (weights.w_hr.defined()) next.h = linear(next.h, weights.w_hr);
  return next;
}

// The gradient of a slice has the size of what it was cut from. Cutting in halves keeps the sum of
// those sizes from growing with the square of the length.
void append_steps(const Tensor& sequence, Tensors& steps) {
  if (sequence.size(0) > 8 && sequence.requires_grad()) {
    for (const Tensor& half : sequence.chunk(2)) append_steps(half, steps);
  } else {
    for (const Tensor& step : sequence.unbind()) steps.push_back(step);
  }
}

Tensor sweep_lstm(const Weights& weights, const Tensor& input, State& state, bool backwards) {
  const Tensor bias = weights.b_ih.defined() ? weights.b_ih + weights.b_hh : Tensor();
  const Results all = call_all(LstmSweep{backwards}, linear(input, weights.w_ih, bias), state.h,
                               state.c, weights.w_hh);
  const int64_t last = backwards ? 0 : -1;
  state = {all[0][last], all[1][last]};
  // The backward pass reads h, and the caller may write the output.
  return all[0].requires_grad() ? all[0].clone() : all[0];
}

// One layer in one direction. Leaves `state` as the last step does.
Tensor sweep(const Cell& cell, const Weights& weights, const Tensor& input, State& state,
             bool backwards) {
  check(cell, weights, input, state);
  if (cell.has_memory() && !weights.w_hr.defined())
    return sweep_lstm(weights, input, state, backwards);
  Tensors steps;
  append_steps(linear(input, weights.w_ih, weights.b_ih), steps);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[backwards ? steps.size() - 1 - i : i];
    state = advance(cell, weights, step, state);
    step = state.h;
  }
  return stack(steps);
}

State first_state(const Cell& cell, const Tensor& input, const Tensors& hx) {
  require(hx.size() == (cell.has_memory() ? 2 : 1), "expected the 2 states h and c, got {}",
          hx.size());
  require_one_dtype(input, hx);
  return {precise_floats(hx[0]), cell.has_memory() ? precise(hx[1]) : Tensor()};
}

std::tuple<Tensor, Tensor, Tensor> run_layers(const Cell& cell, const Tensor& input,
                                              const Tensors& hx, const Tensors& params,
                                              bool has_biases, int64_t layers, double p, bool train,
                                              bool bidirectional, bool batch_first) {
  return with_op_name(cell.name, [&] {
    require(input.dim() == 3 && input.size(batch_first ? 1 : 0) > 0,
            "expected an input of 3 dimensions with at least 1 step, got sizes {}", input.sizes());
    require(layers > 0, "expected at least 1 layer, got {}", layers);
    const int64_t directions = bidirectional ? 2 : 1, sweeps = checked_product(layers, directions);
    const State first = first_state(cell, input, hx);
    for (const Tensor& state : hx) {
      require(state.dim() == 3 && state.size(0) == sweeps,
              "expected a state of sizes [{}, batch, features], got {}", sweeps, state.sizes());
    }
    const bool projects = cell.has_memory() && first.h.size(2) != first.c.size(2);
    const int64_t each = 2 + (has_biases ? 2 : 0) + (projects ? 1 : 0);
    require(std::ssize(params) == sweeps * each, "expected {} parameters, got {}", sweeps * each,
            params.size());
    require_one_dtype(input, params);

    Tensor x = batch_first ? precise(input).transpose(0, 1) : precise(input);
    Tensors last_h, last_c;
    auto next = params.begin();
    const auto take = [&](bool present) { return present ? precise(*next++) : Tensor(); };
    for (int64_t layer = 0; layer < layers; ++layer) {
      if (layer > 0) x = dropout(x, p, train);
      Tensors outputs;
      for (int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
        const Weights weights{take(true), take(true), take(has_biases), take(has_biases),
                              take(projects)};
        State state{first.h[i], cell.has_memory() ? first.c[i] : Tensor()};
        outputs.push_back(sweep(cell, weights, x, state, i % directions == 1));
        last_h.push_back(state.h);
        last_c.push_back(state.c);
      }
      x = bidirectional ? cat(outputs, 2) : outputs[0];
    }
    // As in PyTorch, the steps stay outermost in memory.
    const DType dtype = input.dtype();
    return std::tuple(batch_first ? x.to(dtype).transpose(0, 1) : x.to(dtype),
                      stack(last_h).to(dtype),
                      cell.has_memory() ? stack(last_c).to(dtype) : Tensor());
  });
}

State run_cell(const Cell& cell, const Tensor& input, const Tensors& hx, const Tensor& w_ih,
               const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh) {
  return with_op_name(std::string(cell.name) + "_cell", [&] {
    require(input.dim() == 2, "expected an input of sizes [batch, features], got {}",
            input.sizes());
    require_one_dtype(input, {w_ih, w_hh, b_ih, b_hh});
    const State old = first_state(cell, input, hx);
    const Weights weights{precise(w_ih), precise(w_hh), precise(b_ih), precise(b_hh)};
    check(cell, weights, input, old);
    const auto [h, c] =
        advance(cell, weights, linear(precise(input), weights.w_ih, weights.b_ih), old);
    return State{h.to(input.dtype()), c.defined() ? c.to(input.dtype()) : c};
  });
}

}  // namespace

Specs LstmSweep::shape(Operands in) const {
  const Tensor &gates = in[0], &h = in[1];
  require_floating(gates);
  require_one_dtype(gates, in);
  require(gates.dim() == 3 && gates.size(0) > 0 && h.dim() == 2 && in[2].sizes() == h.sizes() &&
              gates.size(1) == h.size(0) && gates.size(2) == 4 * h.size(1) &&
              in[3].sizes() == Dims{gates.size(2), h.size(1)},
          "expected sizes [steps, batch, 4 * size], twice [batch, size] and [4 * size, size], got "
          "{}, {}, {} and {}",
          gates.sizes(), h.sizes(), in[2].sizes(), in[3].sizes());
  const Spec states(Dims{gates.size(0), h.size(0), h.size(1)}, gates.dtype());
  return {states, states};
}

Results LstmSweep::decompose(Operands in) const {
  const Weights weights{.w_hh = precise(in[3])};
  State state{precise(in[1]), precise(in[2])};
  Tensors h = precise(in[0]).unbind(), c = h;
  for (int64_t i = 0; i < std::ssize(h); ++i) {
    const int64_t at = place(i, std::ssize(h));
    state = advance(kLstm, weights, h[at], state);
    h[at] = state.h;
    c[at] = state.c;
  }
  return {stack(h).to(in[0].dtype()), stack(c).to(in[0].dtype())};
}

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, const Tensors& hx,
                                        const Tensors& params, bool has_biases, int64_t num_layers,
                                        double dropout, bool train, bool bidirectional,
                                        bool batch_first) {
  return run_layers(kLstm, input, hx, params, has_biases, num_layers, dropout, train, bidirectional,
                    batch_first);
}
TensorPair lstm_cell(const Tensor& input, const Tensors& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const Tensor& b_ih, const Tensor& b_hh) {
  const auto [h, c] = run_cell(kLstm, input, hx, w_ih, w_hh, b_ih, b_hh);
  return {h, c};
}
// The layers and the cell of a kind whose only state is h.
#define LIMPID_WITHOUT_MEMORY(name, cell)                                                        \
  TensorPair name(const Tensor& input, const Tensor& hx, const Tensors& params, bool has_biases, \
                  int64_t num_layers, double dropout, bool train, bool bidirectional,            \
                  bool batch_first) {                                                            \
    const auto [output, h, c] = run_layers(cell, input, {hx}, params, has_biases, num_layers,    \
                                           dropout, train, bidirectional, batch_first);          \
    return {output, h};                                                                          \
  }                                                                                              \
  Tensor name##_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih,                  \
                     const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh) {               \
    return run_cell(cell, input, {hx}, w_ih, w_hh, b_ih, b_hh).h;                                \
  }

LIMPID_WITHOUT_MEMORY(gru, kGru)
LIMPID_WITHOUT_MEMORY(rnn_tanh, kTanh)
LIMPID_WITHOUT_MEMORY(rnn_relu, kRelu)

void declare_recurrent() {
  declare<LstmSweep>();
  const std::string layers =
      " hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train,"
      " bool bidirectional, bool batch_first) -> (Tensor, Tensor";
  const std::string cell =
      " hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None) -> ";
  declare_composite("lstm.input(Tensor input, Tensor[]" + layers + ", Tensor)", lstm);
  declare_composite("gru.input(Tensor input, Tensor" + layers + ")", gru);
  declare_composite("rnn_tanh.input(Tensor input, Tensor" + layers + ")", rnn_tanh);
  declare_composite("rnn_relu.input(Tensor input, Tensor" + layers + ")", rnn_relu);
  declare_composite("lstm_cell(Tensor input, Tensor[]" + cell + "(Tensor, Tensor)", lstm_cell);
  declare_composite("gru_cell(Tensor input, Tensor" + cell + "Tensor", gru_cell);
  declare_composite("rnn_tanh_cell(Tensor input, Tensor" + cell + "Tensor", rnn_tanh_cell);
  declare_composite("rnn_relu_cell(Tensor input, Tensor" + cell + "Tensor", rnn_relu_cell);
}

}  // namespace limpid
