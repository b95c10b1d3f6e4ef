#include <limits>
#include <nlohmann/json.hpp>

#include "replay/torch/document.hpp"

namespace rw::replay::torch {
namespace {

using Kind = Value::Kind;

// Takes the parser's events.
class Builder {
 public:
  Builder(Document& document, std::size_t bytes) : document_(document), bytes_(bytes) {}

  [[nodiscard]] Value root() const { return stack_.front(); }

  bool null() { return push({}); }
  bool boolean(bool value) { return push(Value::of(Kind::boolean, value ? 1 : 0)); }
  bool number_integer(std::int64_t value) { return push(Value::of(Kind::integer, value)); }
  bool number_unsigned(std::uint64_t value) {
    const bool fits = value <= std::numeric_limits<std::int64_t>::max();
    return push(Value::of(fits ? Kind::integer : Kind::real, static_cast<std::int64_t>(value)));
  }
  bool number_float(double, const std::string&) { return push(Value::of(Kind::real)); }
  bool string(const std::string& text) { return push(document_.copy(text)); }
  bool key(const std::string& text) { return string(text); }
  bool binary(const nlohmann::json::binary_t&) { return null(); }
  bool start_object(std::size_t) { return begin(); }
  bool end_object() { return end(Kind::dictionary); }
  bool start_array(std::size_t) { return begin(); }
  bool end_array() { return end(Kind::list); }

  [[nodiscard]] bool parse_error(std::size_t position, const std::string&,
                                 const nlohmann::json::exception&) const {
    if (position > bytes_) reject("is truncated: its JSON breaks off after {} bytes", bytes_);
    reject("is corrupt: it stops being JSON at byte {}", position);
  }

 private:
  bool push(Value value) {
    document_.count_value();
    stack_.push_back(value);
    return true;
  }

  bool begin() {
    if (starts_.size() == most_nesting) reject_nesting();
    starts_.push_back(stack_.size());
    return true;
  }

  bool end(Kind kind) {
    const Value container = document_.make(kind, std::span(stack_).subspan(starts_.back()));
    stack_.resize(starts_.back());
    starts_.pop_back();
    return push(container);
  }

  Document& document_;
  std::size_t bytes_;
  std::vector<Value> stack_;
  std::vector<std::size_t> starts_;  // of the open containers' items
};

}  // namespace

Value parse_json(std::string_view bytes, Document& document) {
  Builder builder(document, bytes.size());
  nlohmann::json::sax_parse(bytes.data(), bytes.data() + bytes.size(), &builder);
  return builder.root();
}

}  // namespace rw::replay::torch
