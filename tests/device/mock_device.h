// The reference device, watched and made to misbehave.
#pragma once

#include <limpid/graph/graph.h>
#include <limpid/graph/signature.h>

#include "reference_device.h"
#include "support/matchers.h"

namespace limpid::test {

struct MockDevice : reference::Backend {
  /// Registers a new one, which lives for the rest of the process.
  static MockDevice& make(const DeviceOptions& options = {}) {
    static std::atomic<int> count{0};
    const auto made = std::make_shared<MockDevice>();
    register_device("mock" + std::to_string(count++), made, options);
    return *made;
  }

  bool supports_dtype(DType dtype) const override { return dtype != lacks; }
  bool supports(const Call& call) const override {
    return call.name() == whole || (call.name() != lacks_operator && is_primitive(call));
  }

  Tensor upload(std::span<const std::byte> elements, const Spec& spec) override {
    if (before_transfer) before_transfer();
    return Backend::upload(elements, spec);
  }
  void download(const Tensor& value, std::span<std::byte> elements) override {
    if (before_transfer) before_transfer();
    Backend::download(value, elements);
  }

  Results run(const Call& call, std::span<const Spec> results) override {
    calls.push_back(call.name());
    for (const Tensor& operand : call.operands) {
      EXPECT_TRUE(!operand.defined() || operand.is_contiguous());
      if (may_overwrite(operand)) donations.push_back(call.name());
    }
    EXPECT_EQ(call.form, Form::Fresh);
    return answer ? answer(call, results[0]) : Backend::run(call, results);
  }

  Program compile(const Graph& graph, const Signature& signature) override {
    signatures.push_back(signature);
    return Backend::compile(graph, signature);
  }

  DeviceStats stats() const { return device_stats(device()); }

  std::optional<DType> lacks;
  std::string lacks_operator, whole;
  std::function<void()> before_transfer;
  /// Replaces the kernels.
  std::function<Results(const Call&, const Spec&)> answer;

  std::vector<std::string> calls, donations;
  std::vector<Signature> signatures;
};

}  // namespace limpid::test
