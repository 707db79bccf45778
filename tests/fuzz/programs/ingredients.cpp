#include "ingredients.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace limpid::fuzz {
namespace {

Tensor residues(const Dims& sizes, int64_t modulus, int64_t least, int64_t seed, DType dtype) {
  std::vector<int64_t> values(limpid::product(sizes));
  auto state = static_cast<std::uint32_t>(seed);
  for (int64_t& value : values) {
    state = state * 1664525 + 1013904223;
    value = least + (state >> 16) % modulus;
  }
  return from_blob(values.data(), sizes, kInt64).to(dtype, false, true).to(device_in_use);
}

Spec common_spec(Operands in) {
  if (in[0].sizes() != in[1].sizes() || in[0].dtype() != in[1].dtype() ||
      !in[0].is_floating_point()) {
    throw Error("expected floats of one shape and dtype");
  }
  return {in[0].sizes(), in[0].dtype()};
}

struct Accumulate {
  static constexpr auto schema = "accumulate_(Tensor! total, Tensor x) -> ()";
  void shape(Operands in) const { common_spec(in); }
};

struct Exchange {
  static constexpr auto schema = "exchange_(Tensor! a, Tensor! b) -> Tensor";
  Spec shape(Operands in) const { return common_spec(in); }
};

struct Product {
  static constexpr auto schema = "product(Tensor a, Tensor b) -> Tensor";
  Spec shape(Operands in) const { return common_spec(in); }
};

struct Triple : autograd::Function<Triple> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x) {
    context->mark_dirty({x});
    return x.mul_(3);
  }
  static Tensors backward(autograd::AutogradContext* /*context*/, Tensors gradients) {
    return {gradients[0] * 3};
  }
};

void register_all() {
  using autograd::in;
  register_operator<Accumulate>(
      [](const Accumulate&, Operands in, Operands) { in[0].mul_(2).add_(in[1]); },
      {{{}, [](auto& b) { return b.grad() * 2; }}, {{}, [](auto& b) { return b.grad(); }}});
  register_operator<Exchange>([](const Exchange&, Operands in, Operands out) {
    const Tensor first = in[0].clone();
    add_out(out[0], in[0], in[1]);
    in[0].copy_(in[1]);
    in[1].copy_(first);
  });
  register_operator<Product>(
      [](const Product&, Operands in, Operands out) { mul_out(out[0], in[0], in[1]); },
      {{in(1), [](auto& b) { return b.grad() * b.in(1); }},
       {in(0), [](auto& b) { return b.grad() * b.in(0); }}});
}

std::once_flag registration;

template <class Op>
Tensor call_own(const Tensor& a, const Tensor& b) {
  std::call_once(registration, register_all);
  return call(Op{}, a, b);
}

// It may first be needed in a capture, where no element could be read.
std::vector<Row> make_table() {
  const detail::Setting<detail::ThreadState> plain(detail::thread_state, {});
  const Tensor state = generator_state().clone();
  std::map<std::string, int64_t> counts;
  std::vector<Row> rows;
  for (const test::Sample& each : test::samples()) {
    const int64_t nth = counts[each.name]++;
    // The random functions call the operators that take a generator, with the thread's own.
    if (each.has(test::kUninitialised | test::kReadsLayout) || each.name.ends_with(".generator") ||
        each.name == "set_.source_Tensor") {
      continue;
    }
    Row& row = rows.emplace_back(Row{each, nth});
    const Tensors operands = each.operands(kFloat64);
    for (const Tensor& operand : operands) row.elements.push_back(operand.to_vector<double>());
    if (each.op().schema.has_out) row.result = each(operands)[0].spec();
  }
  generator_state().copy_(state);
  return rows;
}

const Row& row_named(std::string_view name, int64_t nth) {
  const auto found = std::ranges::find_if(
      table(), [&](const Row& row) { return row.nth == nth && row.name == name; });
  if (found == table().end())
    throw std::logic_error("the table lacks a row of " + std::string(name));
  return *found;
}

// Cloned first, so that their versions are the same on the CPU.
Tensors moved_to_device(Tensors tensors) {
  for (Tensor& each : tensors) each = each.clone().to(device_in_use);
  return tensors;
}

// Whether the call is refused for the elements: on copies of them in other words than on Meta.
bool refuses_elements(const test::Sample& call, const Tensors& operands) {
  const auto refusal = [&](const std::function<Tensor(const Tensor&)>& replace) -> std::string {
    try {
      Tensors others;
      for (const Tensor& each : operands) others.push_back(each.defined() ? replace(each) : each);
      call(others);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  const auto copy = [](const Tensor& x) { return x.detach().clone(); };
  const auto blank = [](const Tensor& x) { return empty(x.sizes(), x.options().device(kMeta)); };
  const Tensor state = generator_state().clone();
  const std::string on_copies = refusal(copy), on_meta = refusal(blank);
  generator_state().copy_(state);
  return !on_copies.empty() && on_copies != on_meta;
}

}  // namespace

Tensor numbers(const Dims& sizes, int64_t seed, DType dtype) {
  return residues(sizes, 7, dtype == kUInt8 ? 0 : -3, seed, dtype);
}

Tensor indexes(const Dims& sizes, int64_t bound, int64_t seed) {
  return residues(sizes, std::max<int64_t>(bound, 1), 0, seed, kInt64);
}

Tensor twin(const Tensor& original, int64_t seed) {
  const int64_t offset = seed % 2 == 0 ? original.storage_offset() : seed % 3;
  const Tensor storage = numbers(offset + original.spec().extent(), seed, original.dtype());
  return storage.as_strided(original.sizes(), original.strides(), offset).detach();
}

Tensor describe(const Tensor& subject, bool with_history) {
  const Tensor seen = subject.alias();  // A capture checks only the tensors that operators meet.
  int64_t digest = with_history && seen.requires_grad() ? 1 : 0;
  for (const Dims& dims : {subject.sizes(), seen.strides()}) {
    for (const int64_t each : dims) digest = (digest * 31 + each) % 1000003;
  }
  return scalar_tensor(digest, here(kInt64));
}

Tensor loss_of(const Tensors& tensors) {
  Tensor loss = zeros({}, here(kFloat64));
  int64_t seed = 0;
  for (const Tensor& each : tensors) {
    ++seed;
    if (!each.defined() || !each.requires_grad()) continue;
    loss = loss + (each * numbers(each.sizes(), seed, kFloat64)).sum();
  }
  return loss;
}

Tensor fitted(const Tensor& source, const Dims& sizes, DType dtype) {
  const int64_t count = limpid::product(sizes);
  if (source.numel() == 0) return numbers(sizes, 0, dtype);
  Tensor line = source.flatten();
  if (line.numel() < count) line = line.repeat(count / line.numel() + 1);
  return line.narrow(0, 0, count).view(sizes).to(dtype);
}

Tensor relaid(const Tensor& source, bool with_gaps) {
  Dims order;
  for (int64_t d = source.dim(); d-- > 0;) order.push_back(d);
  const Tensor turned = source.permute(order).clone(MemoryFormat::Contiguous);
  return (with_gaps ? stack({turned, turned}, -1).select(-1, 1) : turned).permute(order);
}

const std::vector<Row>& table() {
  static const std::vector<Row> kRows = make_table();
  return kRows;
}

bool takes_any_elements(const test::Recipe& operand) {
  const test::Recipe plain;
  return operand.low == plain.low && operand.high == plain.high && !operand.dtype &&
         !operand.is_constant && operand.adjust == nullptr;
}

bool takes_any_tensors(const Row& row) {
  const std::vector<test::Recipe> recipes = row.recipes();
  return !recipes.empty() && recipes.size() <= 2 &&
         std::ranges::all_of(recipes, takes_any_elements);
}

Tensor drawn(std::string_view name, int64_t nth, int64_t operand, DType dtype) {
  const Row& row = row_named(name, nth);
  const test::Recipe recipe = row.recipes().at(operand);
  std::vector<double> elements = row.elements[operand];
  const Tensor wide = from_blob(elements.data(), recipe.sizes, kFloat64);
  dtype = recipe.dtype.value_or(dtype);
  return (is_floating(dtype) ? wide : wide.to(kInt64)).to(dtype, false, true).to(device_in_use);
}

Tensors sample(std::string_view name, int64_t nth, const Tensors& operands,
               std::optional<Form> form) {
  const Row& row = row_named(name, nth);
  const test::Sample call = form ? row.in_form(*form) : test::Sample(row);
  try {
    const Tensors results = call(operands);
    return row.recipes().empty() && !form ? moved_to_device(results) : results;
  } catch (const Error& error) {
    const detail::ThreadState& state = detail::thread_state;
    const bool is_eager = state.scope == 0 && state.included == Key::Track &&
                          state.mode == nullptr && state.vmap == nullptr && device_in_use.is_cpu();
    if (is_eager && refuses_elements(call, operands)) note_dependence_on_data(error.what());
    throw;
  }
}

void accumulate(const Tensor& total, const Tensor& x) { call_own<Accumulate>(total, x); }
Tensor exchange(const Tensor& a, const Tensor& b) { return call_own<Exchange>(a, b); }
Tensor product(const Tensor& a, const Tensor& b) { return call_own<Product>(a, b); }
Tensor triple(const Tensor& x) { return Triple::apply(x); }

}  // namespace limpid::fuzz
