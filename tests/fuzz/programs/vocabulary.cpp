// The expressions that a random program may contain, with how their terms are chosen. More are in
// layers.cpp and samples.cpp.
#include "generator.h"
#include "ingredients.h"

namespace limpid::fuzz {
namespace {

void any(Chooser& c) { c.any(); }
void target(Chooser& c) { c.target(); }
void pair(Chooser& c) { c.fitting(c.any()); }
void equals(Chooser& c) { c.like(c.any()); }
void trio(Chooser& c) { c.fitting(c.like(c.any())); }
void target_and_source(Chooser& c) { c.fitting(c.target()); }
void target_and_equal(Chooser& c) { c.like(c.target()); }
void target_and_two(Chooser& c) { c.fitting(c.like(c.target())); }
void target_and_any(Chooser& c) { c.target(), c.any(); }
void some_tensors(Chooser& c) { c.any(), c.any(); }

/// Operand 0, with a dimension `i` and a position `j` in it.
Tensor place_in(Chooser& c, const Tensor& a) {
  c.n.i = c.dim_of(a);
  c.n.j = c.dice.below(a.size(c.n.i));
  return a;
}
void place(Chooser& c) { place_in(c, c.ranked(1)); }
void place_in_target(Chooser& c) { place_in(c, c.target(1)); }

void two_dims(Chooser& c) {
  const int64_t rank = c.ranked(2).dim();
  c.n.i = c.dice.below(rank);
  c.n.j = (c.n.i + c.dice.between(1, rank - 1)) % rank;
  c.n.k = c.dice.between(-1, 1);
}

void new_dim(Chooser& c) { c.n.i = c.dice.below(c.any().dim() + 1); }

void range(Chooser& c) {
  const Tensor a = place_in(c, c.ranked(1));
  c.n.k = c.dice.between(c.n.j + (c.dice.one_in(20) ? 0 : 1), a.size(c.n.i) + 1);
}

/// Two runs of length `j` in dimension `i`, `k` apart.
void shifted_runs(Chooser& c) {
  const Tensor a = place_in(c, c.target(1));
  c.n.j = c.dice.between(1, a.size(c.n.i));
  c.n.k = c.dice.between(0, a.size(c.n.i) - c.n.j);
}

void windows(Chooser& c) {
  place(c);
  ++c.n.j;
  c.n.k = c.dice.between(1, c.n.j + 1);
}

void order(Chooser& c) {
  for (int64_t d = 0, rank = c.any().dim(); d < rank; ++d) {
    c.n.dims.push_back(d);
    std::swap(c.n.dims[d], c.n.dims[c.dice.below(d + 1)]);
  }
}

void other_shape(Chooser& c) {
  int64_t rest = c.any().numel();
  for (int64_t tries = c.dice.below(4); tries > 0; --tries) {
    const int64_t factor = c.dice.between(1, 5);
    if (rest % factor != 0) continue;
    c.n.dims.push_back(factor);
    rest /= factor;
  }
  c.n.dims.push_back(rest);
}

void expansion(Chooser& c) {
  const Tensor a = c.any();
  if (c.dice.one_in(2)) c.n.dims.push_back(c.dice.between(1, 3));
  for (const int64_t size : a.sizes()) c.n.dims.push_back(size == 1 ? c.dice.between(1, 3) : size);
}

void geometry(Chooser& c) {
  const Tensor a = c.any();
  c.n.dims = c.dice.some_sizes();
  int64_t room = a.impl()->storage().size() / a.element_size() - 1;
  for (int64_t& size : c.n.dims) {
    const int64_t stride = c.n.strides.emplace_back(c.dice.below(5));
    if (stride > 0) size = std::min(size, std::max<int64_t>(room, 0) / stride + 1);
    room -= std::max<int64_t>(size - 1, 0) * stride;
  }
  c.n.i = c.dice.below(room + 1);
}

void made_up(Chooser& c) {
  c.n = {.i = c.dice.below(100), .dims = c.dice.some_sizes(), .dtype = c.dice.some_dtype()};
}
void any_and_sizes(Chooser& c) { c.any(), made_up(c); }
void any_and_float(Chooser& c) { c.any(), c.n.dtype = c.dice.some_float(); }

/// Makes `dims` the sizes of a list of indexes below `j` for dimension `i`, and `k` its seed. Gives
/// the sizes of what they select.
Dims list_for(Chooser& c, const Tensor& a) {
  Dims sizes = place_in(c, a).sizes();
  c.n.j = std::exchange(sizes[c.n.i], c.dice.between(1, 3));
  c.n.dims = sizes[c.n.i];
  c.n.k = c.dice.below(100);
  return sizes;
}
void list(Chooser& c) { list_for(c, c.target(1)); }
void list_and_source(Chooser& c) {
  const Tensor a = c.target(1);
  c.like(list_for(c, a), a.dtype());
}
void grid(Chooser& c) { c.n.dims = list_for(c, c.target(1)); }
void grid_and_source(Chooser& c) {
  list_and_source(c);
  c.n.dims = c.last().sizes();
}
void rows_and_source(Chooser& c) {
  const Tensor a = c.target(1);
  c.n = {.i = c.dice.below(2), .j = a.size(0), .k = c.dice.below(100), .dims = 2};
  c.like(a.sizes().slice(1), a.dtype());
}

void place_and_source(Chooser& c) {
  const Tensor a = place_in(c, c.ranked(1));
  Dims sizes = a.sizes().slice(0, c.n.i);
  sizes.append(a.sizes().slice(c.n.i + 1));
  c.like(sizes, a.dtype());
}

void factors(Chooser& c) {
  const Tensor a = c.ranked(1);
  c.like({a.size(-1), c.dice.one_in(2) ? std::min<int64_t>(a.size(-1), 5) : c.dice.some_channels()},
         a.dtype());
}
void factors_and_bias(Chooser& c) {
  factors(c);
  c.like(c.last().size(1), c.last().dtype());
}

void flag_and_block(Chooser& c) { c.n.i = c.dice.below(2), c.block(); }
void grad_mode_and_block(Chooser& c) {
  c.n.i = c.dice.one_in(4) ? 1 : 0;
  const AutoGradMode mode(c.n.i != 0);
  c.block();
}

std::vector<Phrase> views() {
  return {{GIVES(a.select(i, j)), place},
          {GIVES(a.select(i, -1 - j)), place},
          {GIVES(a.slice(i, j, k)), range},
          {GIVES(a.slice(i, j, k, 2)), range},
          {GIVES(a.transpose(i, j)), two_dims},
          {GIVES(a.t()), any},
          {GIVES(a.permute(dims)), order},
          {GIVES(a.diagonal(k, i, j)), two_dims},
          {GIVES(a.view(dims)), other_shape},
          {GIVES(a.reshape(dims)), other_shape},
          {GIVES(a.flatten()), any},
          {GIVES(a.contiguous()), any},
          {GIVES(a.expand(dims)), expansion},
          {GIVES(a.unfold(i, j, k)), windows},
          {GIVES(a.unsqueeze(i)), new_dim},
          {GIVES(a.squeeze()), any},
          {GIVES(a.squeeze(i)), place},
          {GIVES(a.alias()), any},
          {GIVES(a.detach()), any},
          {GIVES_EACH(a.split(j + 1, i)), place},
          {GIVES_EACH(a.unbind(i)), place}};
}

std::vector<Phrase> storage_views() {
  return {{GIVES(a.as_strided(dims, strides, i)), geometry},
          {GIVES(a.as_strided(dims, strides)), geometry},
          {GIVES(as_strided_copy(a, dims, strides, i)), geometry},
          {GIVES(a.as_strided_scatter(numbers(dims, 1, a.dtype()), dims, strides, i)), geometry},
          {GIVES(a.view(kInt64)), any},
          {GIVES(a.view(kInt32)), any},
          {GIVES(a.view(kInt16)), any},
          {GIVES(a.view(kUInt8)), any}};
}

std::vector<Phrase> metadata() {
  return {{GIVES(describe(a, i != 0)),
           [](Chooser& c) { c.any(), c.n.i = c.dice.may_branch() ? 0 : 1; }},
          {DOES(a.transpose_(i, j)), two_dims},
          {DOES(a.t_()), any},
          {DOES(a.unsqueeze_(i)), new_dim},
          {DOES(a.squeeze_()), any},
          {DOES(a.as_strided_(dims, strides, i)), geometry},
          {DOES(a.resize_(dims)), any_and_sizes},
          {DOES(a.set_(b)),
           [](Chooser& c) { c.dice.has_gradients() ? c.unshared() : c.any(), c.any(); }},
          {DOES(add_out(a, b, 1)), target_and_any}};
}

std::vector<Phrase> reads() {
  return {{GIVES(numbers(dims, i, dtype)), made_up},
          {GIVES(zeros(dims, here(dtype))), made_up},
          {GIVES(ones_like(a)), any},
          {GIVES(a.clone()), any},
          {GIVES(a.clone(MemoryFormat::Contiguous)), any},
          {GIVES(a.to(dtype)), any_and_float},
          {GIVES(a + b), pair},
          {GIVES(a * b), pair},
          {GIVES(b - a), pair},
          {GIVES(a * 2), any},
          {GIVES(a.relu()), any},
          {GIVES(a.tanh()), any},
          {GIVES(where(a > 0, b, c)), trio},
          {GIVES(a.addcmul(b, c)), trio},
          {GIVES(a.sum()), any},
          {GIVES(a.sum(i)), place},
          {GIVES(a.amax(i, true)), place},
          {GIVES(a.cumsum(i)), place},
          {GIVES(a.flip(i)), place},
          {GIVES(cat({a, b})), equals},
          {GIVES(a.matmul(b)), factors},
          {GIVES(linear(a, b.t(), c).relu()), factors_and_bias},
          {GIVES(select_copy(a, i, j)), place},
          {GIVES(a.select_scatter(b, i, j)), place_and_source},
          {GIVES(a.index_select(i, indexes(dims, j, k))), list},
          {GIVES(a.index_add(i, indexes(dims, j, k), b)), list_and_source},
          {GIVES(a.gather(i, indexes(dims, j, k))), grid}};
}

std::vector<Phrase> writes() {
  return {{DOES(a.add_(1)), target},
          {DOES(a.mul_(2)), target},
          {DOES(a.neg_()), target},
          {DOES(a.relu_()), target},
          {DOES(a.fill_(3)), target},
          {DOES(a.zero_()), target},
          {DOES(a.add_(b)), target_and_source},
          {DOES(a.sub_(b, 2)), target_and_source},
          {DOES(a.mul_(b)), target_and_source},
          {DOES(a.copy_(b)), target_and_source},
          {DOES(a.copy_(b)), target_and_equal},
          {DOES(a.addcmul_(b, c)), target_and_two},
          {DOES(a.masked_fill_(b > 0, 2)), target_and_source},
          {DOES(a.cumsum_(i)), place_in_target},
          {DOES(a.select(i, j).add_(a.select(i, 0))), place_in_target},
          {DOES(a.narrow(i, k, j).add_(a.narrow(i, 0, j))), shifted_runs},
          {DOES(a.narrow(i, 0, j).copy_(a.narrow(i, k, j))), shifted_runs},
          {DOES(sub_out(a, b, c)), target_and_two},
          {DOES(a.index_fill_(i, indexes(dims, j, k), 5)), list},
          {DOES(a.index_add_(i, indexes(dims, j, k), b)), list_and_source},
          {DOES(a.index_copy_(i, indexes(dims, j, k), b)), list_and_source},
          {DOES(a.scatter_(i, indexes(dims, j, k), b)), grid_and_source},
          {DOES(a.scatter_add_(i, indexes(dims, j, k), b)), grid_and_source},
          {DOES(index_put_(a, {indexes(dims, j, k)}, b, i != 0)), rows_and_source},
          {DOES(a.index_put_({b > 0}, 4)), target_and_equal}};
}

std::vector<Phrase> random_numbers() {
  return {{GIVES(randint(5, dims, here(kFloat64))), made_up},
          {GIVES(rand_like(a)), any},
          {GIVES(dropout(a, 0.5, true)), any},
          {DOES(a.uniform_()), target},
          {DOES(a.bernoulli_()), target},
          {DOES(manual_seed(i)), made_up}};
}

std::vector<Phrase> users() {
  return {{DOES(accumulate(a, b)), target_and_equal},
          {GIVES(exchange(a, b)), target_and_equal},
          {GIVES(product(a, b)), equals},
          {GIVES(triple(a)), target}};
}

std::vector<Phrase> gradients() {
  return {{DOES(a.mutable_grad() = Tensor()), any},
          {DOES(loss_of(all).backward({}, true)), some_tensors},
          {DOES(trial.with_grad(i != 0, block)), grad_mode_and_block},
          {DOES(trial.with_grad(i != 0, block)), grad_mode_and_block}};
}

std::vector<Phrase> blocks() {
  return {{DOES(trial.with_grad(i != 0, block)), grad_mode_and_block},
          {DOES(trial.guarded(static_cast<Remove>(i), block)), flag_and_block},
          {DOES(trial.reapplying(i != 0, block)), flag_and_block},
          {DOES(trial.suspended(block)), flag_and_block}};
}

std::vector<Phrase> attempts() {
  return {{GIVES(trial.attempt(block)), [](Chooser& c) { c.attempted_block(); }}};
}

// When a base is detached or `set_`, its views keep whatever history they had when they were last
// used, which a graph need not share.
std::vector<Phrase> leaves() {
  return {{DOES(a.requires_grad_()), any},
          {DOES(a.detach_()), [](Chooser& c) { c.unshared(); }},
          {GIVES(a.grad()), any},
          {GIVES(trial.gradient(loss_of({a}), b)), some_tensors}};
}

std::vector<Phrase> state() {
  return {{GIVES(a * trial.count()), any},
          {GIVES(a.clamp_min(0.5 * trial.count())), any},
          {GIVES(full(dims, trial.count(), here(dtype))), made_up},
          {DOES(a.add_(b, trial.count())), target_and_source},
          {DOES(a.fill_(trial.count())), target},
          {GIVES(a.select(i, trial.position(a.size(i)))), place},
          {GIVES(a.narrow(i, trial.position(a.size(i)), 1)), place},
          {GIVES(a.narrow(i, 0, 1 + trial.position(a.size(i)))), place},
          {DOES(a.select(i, trial.position(a.size(i))).add_(a.select(i, j))), place_in_target},
          {GIVES(a.roll(trial.count(), i)), place},
          {GIVES(a.sum(trial.position(a.dim()), true)), place},
          {GIVES(trial.swap_kept(a)), any},
          {GIVES(trial.positives(a)), any},
          {DOES(trial.alternately(block)), flag_and_block},
          {DOES(trial.if_positive(a, block)), [](Chooser& c) { c.any(), c.block(); }}};
}

void branches(Chooser& c) {
  c.any();
  const Tensor operand = c.any();
  c.body({operand}, c.body({operand}, {}, c.dice.below(3)), 0);
}

void mapping(Chooser& c) {
  const Tensor xs = c.rows();
  c.body({xs[0], c.carried()}, {}, c.dice.below(3));
}

void scanning(Chooser& c) {
  const Tensor xs = c.rows(), first = c.carried(), second = c.carried();
  c.body({first, second, xs[0]}, {first, second}, c.dice.below(3));
}

void looping(Chooser& c) {
  const Tensors state{c.carried(), c.carried()};
  c.n.i = c.dice.below(4);
  c.body(state, {}, 0);
  c.body(state, state, 0);
}

std::vector<Phrase> control() {
  return {{GIVES_EACH(trial.cond(a.sum() > 0, first, second, {b})), branches},
          {GIVES_EACH(trial.map(first, a, b)), mapping},
          {GIVES_EACH(trial.scan(first, {b, c}, a)), scanning},
          {GIVES_EACH(trial.while_loop(i, first, second, {a, b})), looping}};
}

std::vector<Phrase> faults() {
  return {{DOES(stop()), any},
          {DOES(a.add_(b)), some_tensors},
          {GIVES(a.view(dims)), any_and_sizes},
          {DOES(a.index_fill_(i, indexes(dims, j, k) + 1, 5)), list}};
}

}  // namespace

const std::vector<Phrase>& vocabulary(Topic topic) {
  static const std::array<std::vector<Phrase>, kTopicCount> kPhrases{
      views(),  storage_views(), metadata(), reads(),  writes(),  random_numbers(),
      users(),  gradients(),     blocks(),   faults(), control(), attempts(),
      leaves(), state(),         layers(),   samples()};
  return kPhrases[topic];
}

}  // namespace limpid::fuzz
