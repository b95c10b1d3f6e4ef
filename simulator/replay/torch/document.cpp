#include "replay/torch/document.hpp"

#include <algorithm>

namespace rw::replay::torch {

void reject_nesting() { reject("is nested more than {} deep, which is the limit", most_nesting); }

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

void Document::reject_count() {
  reject("has more than {} values, which is the limit", most_values);
}

}  // namespace rw::replay::torch
