#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace opdiff {

class Tensor;

// The items of a list. A copy shares them, and a change to it copies only one path of a tree, so a
// loop that builds a list takes time in proportion to its trips.
class ListItems {
 public:
  // Each is on the backend that made it. One that was never set is null, and reads as zeros.
  using Item = std::shared_ptr<const Tensor>;

  static constexpr int64_t most = int64_t{1} << 24;

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Item operator[](int64_t index) const;
  std::vector<Item> all() const;
  // Null if none is set.
  Item any() const;
  // Where it may hold an item that `other` does not.
  std::vector<int64_t> changed_from(const ListItems& other) const;

  void set(int64_t index, Item item);
  void resize(int64_t size);
  // These two move the items on the shorter side.
  void insert(int64_t index, Item item);
  void erase(int64_t index);

 private:
  std::shared_ptr<const void> root_;
  int64_t first_ = 0;  // the first item's place among the leaves, which form a ring
  int64_t size_ = 0;
};

}  // namespace opdiff
