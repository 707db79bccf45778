#include "graph/device/stream.h"

#include <limpid/ops/copies.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "dispatch/placement.h"
#include "graph/device/program.h"
#include "graph/device/stages.h"
#include "kernels/loops/copy.h"

#include <algorithm>
#include <mutex>

namespace limpid::devices {
namespace {

using detail::Access;
using detail::make_ref;
using detail::Ref;
using detail::Storage;
using detail::TensorImpl;
using recording::Index;
using recording::kNone;
using recording::Record;

/// A record runs once this much has been uploaded for it, since it keeps its inputs alive.
constexpr int64_t kMostUploaded = 1 << 28;
/// A storage this small is downloaded whole, rather than have a program cut out a part.
constexpr int64_t kSmallStorage = 1 << 16;

constinit thread_local const Stream* busy_stream = nullptr;

Storage& storage_of(const Tensor& tensor) { return tensor.impl()->storage(); }
Tensor on(Ref<Storage> storage, const Spec& spec) {
  return Tensor(make_ref<TensorImpl>(spec, std::move(storage)));
}

void require_elements(const Storage& storage) {
  require(contents_of(storage).layout.numel() == 0 || contents_of(storage).value.defined(),
          "this tensor has no elements, for the call that was to compute them on \"{}\" failed",
          storage.device());
}

Call fresh_form(Call call) {
  call.form = Form::Fresh;
  call.out = nullptr;
  call.reuse = false;
  return call;
}

}  // namespace

/// Holds the stream's lock. Calls that are made meanwhile go straight to the CPU.
class Stream::Turn {
 public:
  explicit Turn(Stream& stream) : lock_(available(stream)), busy_(busy_stream, &stream) {}

 private:
  static detail::Mutex& available(Stream& stream) {
    require(busy_stream != &stream, "the backend of \"{}\" cannot use tensors on its own device",
            stream.device());
    return stream.mutex_;
  }

  std::lock_guard<detail::Mutex> lock_;
  detail::Setting<const Stream*> busy_;
  detail::Setting<detail::ThreadState> plain_{detail::thread_state,
                                              {.included = {}, .grad_enabled = false}};
};

Stream::Stream(std::shared_ptr<DeviceBackend> backend, const DeviceOptions& options)
    : port_(std::move(backend), options), cache_(policy_for(port_)) {}

DeviceStats Stream::stats() {
  const Turn turn(*this);
  return port_.stats;
}

Results Stream::call(const Call& call) {
  const Turn turn(*this);
  return submit(call);
}

Tensor Stream::read(const Tensor& tensor) {
  const Turn turn(*this);
  return download(tensor);
}

void Stream::synchronize() {
  const Turn turn(*this);
  run();
}

Tensor Stream::make_tensor(const Spec& spec, Tensor value) {
  auto contents = make_ref<Contents>(*this, spec);
  contents->value = std::move(value);
  return on(make_ref<Storage>(device(), spec.storage_bytes(), KeySet(Key::Device).bits(),
                              std::move(contents)),
            spec);
}

Tensor Stream::upload(const Tensor& tensor) {
  bytes_uploaded_ += tensor.nbytes();
  return make_tensor({tensor.sizes(), tensor.dtype()}, port_.snapshot(tensor));
}

Ref<Storage> Stream::bytes_of(const Storage& storage) {
  const Contents& contents = contents_of(storage);
  require_elements(storage);
  const Tensor dense = contents.layout.numel() > 0 ? port_.downloaded(contents.value)
                                                   : detail::allocate(contents.layout);
  const bool is_ready =
      !dense.is_same(contents.value) && same_elements(dense.spec(), contents.layout);
  const Tensor bytes = is_ready ? dense : detail::allocate(contents.layout);
  if (!is_ready) kernels::copy(bytes, dense);
  storage_of(bytes).reserve(storage.size());
  return bytes.impl()->shared_storage();
}

Tensor Stream::download(const Tensor& tensor) {
  const Storage& storage = storage_of(tensor);
  if (tensor.numel() == 0) return detail::allocate({tensor.sizes(), tensor.dtype()});
  if (storage.size() > kSmallStorage && storage.size() / 4 > tensor.nbytes()) {
    const ops::Clone clone;
    return download(submit({&operator_of<ops::Clone>(), &clone, {&tensor, 1}})[0]);
  }
  const Index memory = contents_of(storage).memory;
  if (memory != kNone && record_.memories[memory].written) run();
  return on(bytes_of(storage), tensor.spec());
}

// Through the host: the new value goes to the device when it is next used.
void Stream::follow_growth(const Storage& storage) {
  Contents& contents = contents_of(storage);
  const int64_t bytes = storage.size();
  if (contents.layout.storage_bytes() == bytes) return;
  const Ref<Storage> grown = bytes_of(storage);
  const DType dtype =
      bytes % element_size(contents.layout.dtype) == 0 ? contents.layout.dtype : kUInt8;
  contents.layout = Spec(bytes / element_size(dtype), dtype);
  contents.value = on(grown, contents.layout);
}

Results Stream::submit(const Call& call) {
  if (call.op->has(kAddressesStorage)) {
    const ops::Clone clone;
    const Tensor view = detail::make_view(call);
    return record({&operator_of<ops::Clone>(), &clone, {&view, 1}}, {detail::view_copy_spec(call)});
  }
  Specs specs;
  if (call.op->has(kView)) {
    specs.push_back(detail::view_copy_spec(call));
  } else {
    detail::infer(call, specs);
  }
  const bool needs_cpu = call.op->has(kDataDependent | kHigherOrder | kSideEffect);
  if (!needs_cpu && (call.form != Form::Out || call.out->sizes() == specs[0].sizes)) {
    specs.resize(specs.size() - call.written().size());
    return record(call, specs);
  }

  Results results = needs_cpu ? compute_on_cpu(call) : record(fresh_form(call), specs);
  const auto written = call.written();
  const std::size_t own = results.size() - written.size();
  for (std::size_t i = 0; i < written.size(); ++i) {
    Results operands{*written[i], results[own + i]};
    const auto spec = detail::resized_for(*written[i], results[own + i].spec());
    if (spec) {
      if (contents_of(storage_of(*written[i])).memory != kNone) run();
      storage_of(*written[i]).reserve(spec->storage_bytes());
      operands[0] = on(written[i]->impl()->shared_storage(), *spec);
    }
    const ops::Copy copy;
    record({&operator_of<ops::Copy>(), &copy, operands, Form::InPlace}, {});
    // Only now, so that a failure leaves its sizes as they were.
    if (spec) detail::resize(*written[i], *spec);
  }
  results.resize(own);
  return results;
}

Results Stream::compute_on_cpu(const Call& call) {
  fall_back(port_, call);
  Results operands;
  for (const Tensor& operand : call.operands)
    operands.push_back(detail::storage_device(operand).is_cpu() ? operand : download(operand));
  Call on_cpu = fresh_form(call);
  on_cpu.operands = operands;
  Results results = redispatch(on_cpu);
  for (Tensor& result : results) {
    result = make_tensor(detail::dense_like(result, result.dtype()), port_.snapshot(result));
  }
  return results;
}

// A storage's first place is its layout, which so becomes the geometry of the graph's input.
void Stream::hold(const Tensor& tensor, bool writes) {
  Storage& storage = storage_of(tensor);
  Contents& contents = contents_of(storage);
  if (contents.memory == kNone) {
    contents.memory = record_.memories.size();
    record_.memories.push_back({.storage = tensor.impl()->shared_storage()});
    storage.keys += Storage::kOneRecord;
    record_.add_place(contents.memory, contents.layout);
  }
  record_.memories[contents.memory].written |= writes && tensor.numel() > 0;
}

Results Stream::record(const Call& given, const Specs& specs) {
  Results operands;
  for (const Tensor& operand : given.operands) {
    const bool is_here = !operand.defined() || storage_of(operand).device() == device();
    operands.push_back(is_here ? operand : upload(operand));
  }
  Call call = given;
  call.operands = operands;
  recording::for_each_tensor(call, [&](const Tensor& tensor, Access) {
    if (!tensor.defined() || contents_of(storage_of(tensor)).memory != kNone) return;
    require_elements(storage_of(tensor));
    follow_growth(storage_of(tensor));
  });

  recording::for_each_tensor(call, [&](const Tensor& tensor, Access access) {
    if (tensor.defined()) hold(tensor, access == Access::Write);
  });
  const Index first_place = record_.places.size();
  recording::for_each_tensor(call, [&](const Tensor& tensor, Access) {
    if (!tensor.defined()) return record_.add_absent_place();
    record_.add_place(contents_of(storage_of(tensor)).memory, tensor.spec());
  });
  const Index first_result = record_.places.size();
  Results results;
  for (const Spec& spec : specs) {
    const Tensor& result = results.emplace_back(make_tensor(spec, Tensor()));
    contents_of(storage_of(result)).memory = record_.memories.size();
    record_.memories.push_back(
        {.storage = result.impl()->shared_storage(), .made = true, .written = true});
    storage_of(result).keys += Storage::kOneRecord;
    record_.add_place(record_.memories.size() - 1, spec);
  }
  record_.add_entry(call, first_place, first_result);

  if (!port_.options.lazy || record_.places.size() >= recording::kMostPlaces ||
      bytes_uploaded_ > kMostUploaded) {
    run();
  }
  return results;
}

// An eager device's failure leaves everything as it was. A lazy one's calls have already returned,
// so the CPU runs them. Either way, the CPU explains a bad index better than the device can.
void Stream::run() {
  if (record_.empty()) return;
  const std::size_t open_length = record_.structure.size();
  record_.close();
  try {
    recording::Tally tally;
    bool has_written = false;
    cache_.program_for(record_, tally)->run(record_, has_written);
  } catch (...) {
    record_.structure.resize(open_length);
    if (port_.options.lazy || record_.entries[0].op.op().has(kChecksValues)) replay_on_cpu();
    release();
    throw;
  }
  release();
}

void Stream::replay_on_cpu() {
  Record replayed = record_;
  try {
    for (Record::Memory& memory : replayed.memories) {
      memory.storage = memory.made && memory.storage->size() > 0
                           ? make_ref<Storage>(Storage::NoBytes(), memory.storage->size(), 0)
                           : bytes_of(*memory.storage);
    }
  } catch (...) {
    // A lazy device keeps its record, to be tried again.
    if (!port_.options.lazy) release();
    throw;
  }

  // A refused call has no effect, and neither has one that needs its results.
  std::exception_ptr refusal;
  for (const Record::Entry& entry : replayed.entries) {
    const auto is_missing = [&](const Record::Place& place) {
      return place.memory != kNone && replayed.memories[place.memory].storage->data() == nullptr;
    };
    const auto first = replayed.places.begin();
    if (std::any_of(first + entry.first_place, first + entry.first_result, is_missing)) continue;
    try {
      replayed.interpret(entry);
    } catch (Error& error) {
      if (port_.options.lazy) error.locate(text("called earlier on \"{}\"", device()));
      if (!refusal) refusal = std::current_exception();
    }
  }
  for (std::size_t i = 0; port_.options.lazy && i < record_.memories.size(); ++i) {
    const Record::Memory& memory = replayed.memories[i];
    if (!memory.written || !memory.kept || memory.storage->data() == nullptr) continue;
    Contents& contents = contents_of(*record_.memories[i].storage);
    contents.value = on(memory.storage, contents.layout).contiguous();
  }
  if (refusal) {
    release();
    std::rethrow_exception(refusal);
  }
}

void Stream::release() {
  for (const Record::Memory& memory : record_.memories) {
    contents_of(*memory.storage).memory = kNone;
    memory.storage->keys -= Storage::kOneRecord;
  }
  record_.clear();
  bytes_uploaded_ = 0;
}

}  // namespace limpid::devices
