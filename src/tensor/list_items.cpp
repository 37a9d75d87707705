#include "tensor/list_items.h"

#include <array>

namespace opdiff {
namespace {

// A branch, or at the lowest level an item. It is null where nothing below it is set.
using Twig = std::shared_ptr<const void>;

constexpr int branch_bits = 4;
constexpr int top_shift = 20;
using Branch = std::array<Twig, 1 << branch_bits>;
static_assert(ListItems::most == int64_t{1} << (top_shift + branch_bits));

size_t slot_of(int64_t place, int shift) { return (place >> shift) & ((1 << branch_bits) - 1); }

const Branch& branch_of(const Twig& twig) {
  static const Branch nothing;
  return twig ? *static_cast<const Branch*>(twig.get()) : nothing;
}

Twig with_leaf(const Twig& twig, int shift, int64_t place, Twig leaf) {
  if (shift < 0) return leaf;
  auto copy = std::make_shared<Branch>(branch_of(twig));
  Twig& child = (*copy)[slot_of(place, shift)];
  child = with_leaf(child, shift - branch_bits, place, std::move(leaf));
  return *copy == branch_of(nullptr) ? nullptr : std::move(copy);
}

void list_changes(const Twig& twig, const Twig& other, int shift, int64_t place,
                  std::vector<int64_t>& places) {
  if (!twig || twig == other) return;
  if (shift < 0) return places.push_back(place);
  for (int64_t slot = 0; slot < 1 << branch_bits; ++slot) {
    list_changes(branch_of(twig)[slot], branch_of(other)[slot], shift - branch_bits,
                 place + (slot << shift), places);
  }
}

}  // namespace

ListItems::Item ListItems::operator[](int64_t index) const {
  const Twig* twig = &root_;
  for (int shift = top_shift; shift >= 0; shift -= branch_bits)
    twig = &branch_of(*twig)[slot_of(first_ + index, shift)];
  return std::static_pointer_cast<const Tensor>(*twig);
}

std::vector<ListItems::Item> ListItems::all() const {
  std::vector<Item> items(size_);
  for (int64_t index = 0; index < size_; ++index) items[index] = (*this)[index];
  return items;
}

ListItems::Item ListItems::any() const {
  const Twig* twig = &root_;
  for (int shift = top_shift; shift >= 0 && *twig; shift -= branch_bits) {
    for (twig = branch_of(*twig).data(); !*twig;) ++twig;
  }
  return std::static_pointer_cast<const Tensor>(*twig);
}

std::vector<int64_t> ListItems::changed_from(const ListItems& other) const {
  std::vector<int64_t> places;
  list_changes(root_, other.root_, top_shift, 0, places);
  for (int64_t& place : places) place = (place - first_) & (most - 1);
  return places;
}

void ListItems::set(int64_t index, Item item) {
  root_ = with_leaf(root_, top_shift, first_ + index, std::move(item));
}

void ListItems::resize(int64_t size) {
  for (int64_t index = size; index < size_; ++index) {
    if ((*this)[index]) set(index, nullptr);
  }
  size_ = size;
}

void ListItems::insert(int64_t index, Item item) {
  if (2 * index < size_) {
    --first_;
    for (int64_t at = 0; at < index; ++at) set(at, (*this)[at + 1]);
  } else {
    for (int64_t at = size_; at > index; --at) set(at, (*this)[at - 1]);
  }
  ++size_;
  set(index, std::move(item));
}

void ListItems::erase(int64_t index) {
  --size_;
  if (2 * index < size_) {
    for (int64_t at = index; at > 0; --at) set(at, (*this)[at - 1]);
    set(0, nullptr);
    ++first_;
  } else {
    for (int64_t at = index; at < size_; ++at) set(at, (*this)[at + 1]);
    set(size_, nullptr);
  }
}

}  // namespace opdiff
