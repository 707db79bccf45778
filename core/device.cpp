// The names of devices.
#include <limpid/core/device.h>

#include "core/check.h"
#include "core/mutex.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <ostream>
#include <vector>

namespace limpid {
namespace {

constexpr std::size_t kMostTypes = 256;
constinit detail::Mutex names_mutex;

// By type. Never destroyed, so that a device may be named while the process exits.
std::vector<std::string>& type_names() {
  static auto& names = *new std::vector<std::string>{"cpu", "meta", "cuda", "mps"};
  return names;
}

bool is_identifier(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") == std::string_view::npos;
}

}  // namespace

Device::Device(const std::string& name)
    : Device(with_op_name("Device", [&] { return parse(name, false); })) {}

Device::Device(Device type, int index) : type_(type.type_), index_(index) {
  if (index < -1 || index > (is_external() ? INT8_MAX : 0)) {
    throw Error("Device", text("there is no device {} of type {}", index, type.type()));
  }
}

Device Device::intern(std::string_view name) { return parse(name, true); }

Device Device::parse(std::string_view name, bool may_be_new) {
  const std::string_view type = name.substr(0, name.find(':'));
  int index = -1;
  const char* end = name.data() + name.size();
  require(is_identifier(type) &&
              (type == name ||
               (std::from_chars(&name[type.size()] + 1, end, index).ptr == end && index >= 0)),
          "expected a name in lower case and perhaps an index, such as \"cuda:1\", got \"{}\"",
          name);

  std::unique_lock lock(names_mutex);
  std::vector<std::string>& names = type_names();
  const std::size_t number = std::ranges::find(names, type) - names.begin();
  if (number == names.size()) {
    require(may_be_new, "there is no device \"{}\"; register_device adds one", name);
    require(number < kMostTypes, "expected at most {} types of device", kMostTypes);
    names.emplace_back(type);
  }
  lock.unlock();
  return {Device(static_cast<Type>(number)), index};
}

std::string Device::str() const {
  const std::lock_guard lock(names_mutex);
  const std::string& type = type_names()[static_cast<std::size_t>(type_)];
  return has_index() ? text("{}:{}", type, index()) : type;
}

std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.str(); }

}  // namespace limpid
