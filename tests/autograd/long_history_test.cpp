// However a history holds on to its past, freeing it takes little stack.
#include <support/matchers.h>

#include <pthread.h>

namespace limpid::test {
namespace {

using Link = std::function<Tensor(const Tensor& previous)>;

// Whether a chain is freed right back to its start, on a thread with a small stack.
bool frees_chain(const Link& link) {
  bool freed = false;
  float memory = 1;
  Tensor last = from_blob(&memory, {1}, [&](void*) { freed = true; }).requires_grad_();
  for (int i = 0; i < 5000; ++i) last = link(last);
  const auto drop = [](void* tensor) -> void* {
    *static_cast<Tensor*>(tensor) = Tensor();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  pthread_t thread;
  if (freed || pthread_create(&thread, &attributes, drop, &last) != 0) return false;
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return freed;
}

Tensor hooked(const Tensor& tensor, const Tensor& captured) {
  tensor.register_hook([captured](const Tensor& grad) { return grad * captured; });
  return tensor;
}

Tensor new_leaf() { return ones(1).requires_grad_(); }

struct Keep : autograd::Function<Keep> {
  static Tensor forward(autograd::AutogradContext* ctx, const Tensor& x, const Tensor* kept) {
    ctx->saved_data["kept"] = *kept;
    return x.clone();
  }
  static autograd::variable_list backward(autograd::AutogradContext*,
                                          const autograd::variable_list& grads) {
    return {grads[0], Tensor()};
  }
};

TEST(LongHistory, OfHooksThatCaptureTheStepBefore) {
  EXPECT_TRUE(frees_chain([](const Tensor& h) { return hooked(h * 1, h); }));
  EXPECT_TRUE(frees_chain([](const Tensor& h) { return hooked(new_leaf(), h); }));
}

TEST(LongHistory, OfCustomFunctionsThatKeepTheStepBefore) {
  EXPECT_TRUE(frees_chain([](const Tensor& h) { return Keep::apply(new_leaf(), &h); }));
}

TEST(LongHistory, OfGradsThatAreTheStepBefore) {
  EXPECT_TRUE(frees_chain([](const Tensor& h) {
    Tensor next = new_leaf();
    next.mutable_grad() = h;
    return next;
  }));
}

}  // namespace
}  // namespace limpid::test
