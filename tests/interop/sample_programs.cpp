#include "sample_programs.h"

#include <limpid/graph/control_flow.h>
#include <limpid/limpid.h>

#include <cmath>

namespace limpid::test {
namespace {

Tensor counting(const Dims& sizes) { return arange(product(sizes), kFloat32).view(sizes).clone(); }

// Its bytes are in data/version_*.limpid, so it stays as it is.
ExportedProgram training_step() {
  const Tensor weight = tensor({1.0, 2.0}).requires_grad_(), steps = zeros({}, kInt64);
  weight.mutable_grad() = zeros({2});
  const auto step = [&](const Tensor& x) {
    const LabelGuard label("step");
    weight.grad().zero_();
    const Tensor loss = (x * weight).sum();
    loss.backward();
    const NoGradGuard untracked;
    weight.sub_(weight.grad(), 0.5);
    steps.add_(1);
    const Tensor row = x.select(0, 0).clamp_(-INFINITY, 0);
    const Tensor sign = cond(
        loss > 0, [] { return tensor(1.0); }, [] { return tensor(-1.0); });
    return std::tuple(loss.detach(), row, sign);
  };
  return export_program(
      step, ones({2, 2}),
      {.parameters = {{"weight", weight}}, .buffers = {{"steps", steps}}, .input_names = {"x"}});
}

ExportedProgram with_backward(bool keep_input_mutations) {
  const Tensor weight = counting({3, 3}).requires_grad_(), tied = weight.t(), mean = zeros({3});
  const auto forward = [&](const Tensor& x) {
    const Tensor hidden = x.mm(weight).tanh();
    {
      const NoGradGuard untracked;
      mean.add_(hidden.mean(0));
    }
    const Tensor y = dropout(hidden, 0.5, true).mm(tied), leaf = ones({3}).requires_grad_();
    return std::tuple(y, y[1], Tensor(), leaf, leaf * y);
  };
  return export_program(forward, ones({2, 3}),
                        {.parameters = {{"weight", weight}},
                         .buffers = {{"mean", mean}},
                         .keep_input_mutations = keep_input_mutations});
}

ExportedProgram aliased_inputs() {
  const Tensor base = counting({12});
  const auto function = [](const Tensor& a, const Tensor& b, const Tensor& again) {
    a.mul_(2);
    b.unsqueeze_(0);
    return std::tuple(b.slice(1, 1), again + 1);
  };
  const Tensor first = base.slice(0, 4, 8);
  return export_program(function, {first, base.slice(0, 6, 10), first});
}

ExportedProgram addressed_storage() {
  const Tensor grown = counting({2}), bits = counting({4});
  const auto function = [&](const Tensor& x) {
    grown.alias().resize_({40}).fill_(7);
    bits.view(kUInt8).slice(0, 0, 4).fill_(1);
    return x.as_strided({2}, {2}, 1).neg_();
  };
  return export_program(function, ones({4}), {.buffers = {{"bits", bits}, {"grown", grown}}});
}

ExportedProgram gradients_of_arguments() {
  const Tensor example = ones({2}).requires_grad_(), other = ones({2}).requires_grad_();
  example.mutable_grad() = zeros({2});
  const auto function = [](const Tensor& x, const Tensor& y) { (x * y).sum().backward(); };
  return export_program(function, {example, other}, {.input_names = {"x", "y"}});
}

ExportedProgram scanned() {
  const Tensor decay = tensor({0.5, 0.25}).requires_grad_();
  const auto function = [&](const Tensor& rows) {
    return scan(
        [&](const Tensor& sum, const Tensor& row) { return std::pair(sum * decay + row, sum * 2); },
        ones({2}), rows);
  };
  return export_program(function, ones({3, 2}), {.parameters = {{"decay", decay}}});
}

ExportedProgram looped() {
  const Tensor factor = tensor(2.0).requires_grad_();
  const auto function = [&] {
    return while_loop([](const Tensor& x) { return x < 9; },
                      [&](const Tensor& x) { return x * factor; }, ones({}));
  };
  return export_program(function, std::tuple(), {.parameters = {{"factor", factor}}});
}

}  // namespace

std::map<std::string, ExportedProgram> sample_programs() {
  return {{"training_step", training_step()},
          {"with_backward", with_backward(false)},
          {"with_kept_mutations", with_backward(true)},
          {"aliased_inputs", aliased_inputs()},
          {"addressed_storage", addressed_storage()},
          {"gradients_of_arguments", gradients_of_arguments()},
          {"scanned", scanned()},
          {"looped", looped()}};
}

}  // namespace limpid::test
