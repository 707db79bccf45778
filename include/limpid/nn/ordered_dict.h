// A small map that keeps its items in the order in which they were inserted.
#pragma once

#include <limpid/core/error.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace limpid {

template <class Key, class Value>
class OrderedDict {
 public:
  class Item {
   public:
    Item(Key key, Value value) : pair_(std::move(key), std::move(value)) {}

    const Key& key() const { return pair_.first; }
    Value& value() { return pair_.second; }
    const Value& value() const { return pair_.second; }
    Value& operator*() { return value(); }
    const Value& operator*() const { return value(); }
    Value* operator->() { return &value(); }
    const Value* operator->() const { return &value(); }
    const std::pair<Key, Value>& pair() const { return pair_; }

   private:
    std::pair<Key, Value> pair_;
  };
  using Iterator = typename std::vector<Item>::iterator;
  using ConstIterator = typename std::vector<Item>::const_iterator;

  /// Errors use `key_description` to say what a key is, as in "Parameter".
  explicit OrderedDict(std::string key_description = "Key")
      : description_(std::move(key_description)) {}
  OrderedDict(std::initializer_list<Item> items) : OrderedDict() {
    for (const Item& item : items) insert(item.key(), item.value());
  }

  const std::string& key_description() const { return description_; }
  std::size_t size() const { return items_.size(); }
  bool is_empty() const { return items_.empty(); }
  Iterator begin() { return items_.begin(); }
  ConstIterator begin() const { return items_.begin(); }
  Iterator end() { return items_.end(); }
  ConstIterator end() const { return items_.end(); }

  // These throw if there is no such item.
  Item& operator[](std::size_t index) { return items_[checked(index)]; }
  const Item& operator[](std::size_t index) const { return items_[checked(index)]; }
  Value& operator[](const Key& key) { return *items_[known(key)]; }
  const Value& operator[](const Key& key) const { return *items_[known(key)]; }
  Item& front() { return items_[checked(0)]; }
  const Item& front() const { return items_[checked(0)]; }
  Item& back() { return items_[checked(size() - 1)]; }
  const Item& back() const { return items_[checked(size() - 1)]; }
  void erase(const Key& key) { items_.erase(begin() + known(key)); }

  bool contains(const Key& key) const { return position(key) < size(); }
  /// Null if the key is absent.
  Value* find(const Key& key) { return contains(key) ? &(*this)[key] : nullptr; }
  const Value* find(const Key& key) const { return contains(key) ? &(*this)[key] : nullptr; }

  /// Throws if the key is present.
  Value& insert(Key key, Value value) {
    if (contains(key)) refuse(key, "already defined");
    return *items_.emplace_back(std::move(key), std::move(value));
  }
  void update(const OrderedDict& other) {
    for (const Item& item : other) insert(item.key(), item.value());
  }
  void reserve(std::size_t capacity) { items_.reserve(capacity); }
  void clear() { items_.clear(); }

  const std::vector<Item>& items() const { return items_; }
  std::vector<Key> keys() const { return collect<Key>(&Item::key); }
  std::vector<Value> values() const { return collect<Value>(&Item::value); }
  std::vector<std::pair<Key, Value>> pairs() const {
    return collect<std::pair<Key, Value>>(&Item::pair);
  }

  /// So `named_parameters()` can be given where `NamedTensors` are wanted.
  operator std::map<Key, Value>() const {
    std::map<Key, Value> sorted;
    for (const Item& item : items_) sorted.insert(item.pair());
    return sorted;
  }

  friend bool operator==(const OrderedDict& a, const OrderedDict& b) {
    return a.pairs() == b.pairs();
  }

 private:
  std::size_t position(const Key& key) const {
    std::size_t i = 0;
    while (i < size() && !(items_[i].key() == key)) ++i;
    return i;
  }
  std::size_t known(const Key& key) const {
    const std::size_t i = position(key);
    if (i == size()) refuse(key, "is not defined");
    return i;
  }
  std::size_t checked(std::size_t index) const {
    if (index < size()) return index;
    throw Error("OrderedDict", "expected an index below " + std::to_string(size()) + ", got " +
                                   std::to_string(static_cast<std::ptrdiff_t>(index)));
  }
  [[noreturn]] void refuse(const Key& key, const char* fault) const {
    std::string subject = description_;
    if constexpr (std::is_convertible_v<Key, std::string>) subject += " '" + std::string(key) + "'";
    throw Error(subject + " " + fault);
  }
  template <class Part>
  std::vector<Part> collect(const Part& (Item::*part)() const) const {
    std::vector<Part> parts;
    parts.reserve(size());
    for (const Item& item : items_) parts.push_back((item.*part)());
    return parts;
  }

  std::vector<Item> items_;
  std::string description_;
};

}  // namespace limpid
