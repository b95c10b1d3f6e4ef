#include "replay/torch/document.hpp"

#include <algorithm>

namespace rw::replay::torch {

void reject_nesting() { reject("is nested more than {} deep, which is the limit", most_nesting); }

Value Value::of(std::string_view text) {
  Value value = of(Kind::text);
  value.length = static_cast<std::uint32_t>(text.size());
  value.characters = text.data();
  return value;
}

std::span<const Value> Value::items() const {
  return is_container() ? std::span<const Value>(container->items) : std::span<const Value>();
}

Value Value::operator[](std::string_view key) const {
  if (kind != Kind::dictionary) return {};
  const std::span<const Value> pairs = items();
  for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i].length == key.size() && pairs[i].text() == key) return pairs[i + 1];
  }
  return {};
}

Value Document::make(Value::Kind kind, std::span<const Value> items) {
  Value value = Value::of(kind);
  void* memory = arena_.allocate(sizeof(Container), alignof(Container));
  value.container = new (memory) Container{{items.begin(), items.end(), &arena_}};
  return value;
}

Value Document::copy(std::string_view text) {
  char* kept = static_cast<char*>(arena_.allocate(text.size() + 1, 1));
  std::copy(text.begin(), text.end(), kept);
  return Value::of({kept, text.size()});
}

void Document::count_value() {
  if (++values_ > most_values) reject("has more than {} values, which is the limit", most_values);
}

}  // namespace rw::replay::torch
