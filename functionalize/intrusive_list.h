// A list of objects that it does not own, each of which leaves the list when it is destroyed.
#pragma once

#include <utility>

namespace limpid::detail::functional {

template <class T>
class List;

/// The base of an object that is on at most one list.
template <class T>
class Listed {
 public:
  Listed() = default;
  Listed(const Listed&) = delete;
  Listed& operator=(const Listed&) = delete;
  ~Listed() { unlist(); }

  void unlist() {
    if (back_ == nullptr) return;
    if (next_ != nullptr) next_->back_ = back_;
    *std::exchange(back_, nullptr) = next_;
  }

 private:
  friend class List<T>;

  Listed* next_ = nullptr;
  Listed** back_ = nullptr;
};

template <class T>
class List {
 public:
  List() = default;
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() {
    while (pop() != nullptr) {
    }
  }

  void push(Listed<T>& item) {
    item.next_ = std::exchange(first_, &item);
    item.back_ = &first_;
    if (item.next_ != nullptr) item.next_->back_ = &item.next_;
  }
  /// Takes the newest object off the list; null if there is none.
  T* pop() {
    Listed<T>* item = first_;
    if (item != nullptr) item->unlist();
    return static_cast<T*>(item);
  }
  /// From the newest to the oldest.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Listed<T>* item = first_; item != nullptr; item = item->next_) {
      visit(static_cast<T&>(*item));
    }
  }

 private:
  Listed<T>* first_ = nullptr;
};

}  // namespace limpid::detail::functional
