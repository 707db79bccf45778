// A trial's control flow: the library's operators, or the plain C++ that they stand for.
#include <limpid/graph/control_flow.h>

#include "trial.h"

namespace limpid::fuzz {
namespace {

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Tensors copies(Tensors tensors) {
  for (Tensor& each : tensors) each = each.defined() ? alias_copy(each) : each;
  return tensors;
}

std::pair<Tensors, Tensors> split_at(const Tensors& tensors, std::size_t count) {
  const auto middle = tensors.begin() + static_cast<int64_t>(std::min(count, tensors.size()));
  return {{tensors.begin(), middle}, {middle, tensors.end()}};
}

bool has_no_rows(const Tensor& xs) { return xs.defined() && xs.dim() > 0 && xs.size(0) == 0; }

Tensors plain_scan(const Function& body, Tensors carried, const Tensor& xs) {
  std::vector<Tensors> columns;
  for (int64_t row = 0; row < xs.size(0); ++row) {
    const auto [next, ys] = split_at(body(joined(carried, {xs[row]})), carried.size());
    carried = next;
    columns.resize(ys.size());
    for (std::size_t i = 0; i < ys.size(); ++i) columns[i].push_back(alias_copy(ys[i]));
  }
  Tensors results = copies(carried);
  for (const Tensors& column : columns) results.push_back(stack(column));
  return results;
}

}  // namespace

// A plain loop that is refused has run in part, and an operator not at all, so the script ends.
Tensors Trial::control(const std::function<Tensors()>& plain, const std::function<Tensors()>& own) {
  const detail::Setting<bool> inside(is_in_body_, true);
  record.has_control_flow = true;
  try {
    return way_.kind == Way::Plain ? plain() : own();
  } catch (const Error& error) {
    // On other tensors than it was written for, a body that never runs may well be refused.
    if (is_in_call_ && calls_ > 0) record.note_doubt(error.what());
    throw Abandonment(error.what());
  }
}

Tensors Trial::cond(const Tensor& pred, const Function& if_true, const Function& if_false,
                    const Tensors& operands) {
  // A bad call is refused in either branch, though the plain `if` runs only one.
  const auto branch = [&](const Function& body, bool truth) {
    const bool is_skipped = !detail::thread_state.is_active(Key::Capture) &&
                            detail::thread_state.vmap == nullptr && pred.item<bool>() != truth;
    return [this, &body, is_skipped](const Tensors& in) {
      try {
        return body(in);
      } catch (const Error& error) {
        if (is_skipped) record.note_doubt(error.what());
        throw;
      }
    };
  };
  return control(
      [&] { return copies(pred.item<bool>() ? if_true(operands) : if_false(operands)); },
      [&] { return limpid::cond(pred, branch(if_true, true), branch(if_false, false), operands); });
}

Tensors Trial::map(const Function& body, const Tensor& xs, const Tensor& operand) {
  record.has_loop_without_rows |= has_no_rows(xs);
  const auto on_row = [&](const Tensor& row, const Tensor& rest) { return body({row, rest}); };
  return control(
      [&] { return plain_scan([&](const Tensors& in) { return on_row(in[0], operand); }, {}, xs); },
      [&] { return limpid::map(on_row, xs, operand); });
}

Tensors Trial::scan(const Function& body, const Tensors& carried, const Tensor& xs) {
  record.has_loop_without_rows |= has_no_rows(xs);
  const auto step = [&](const Tensors& state, const Tensor& row) {
    return split_at(body(joined(state, {row})), state.size());
  };
  return control([&] { return plain_scan(body, carried, xs); },
                 [&] {
                   const auto [last, ys] = limpid::scan(step, carried, xs);
                   return joined(last, ys);
                 });
}

Tensors Trial::while_loop(int64_t times, const Function& test, const Function& body,
                          const Tensors& carried) {
  return control(
      [&] {
        Tensors state = carried;
        for (int64_t i = 0; test(state), i < times; ++i) state = body(state);
        return copies(state);
      },
      [&] {
        return std::get<1>(limpid::while_loop(
            [&](const Tensor& i, const Tensors& state) { return test(state), i < times; },
            [&](const Tensor& i, const Tensors& state) { return std::tuple(i + 1, body(state)); },
            zeros({}, kInt64), carried));
      });
}

}  // namespace limpid::fuzz
