// A large job's dumps are a gigabyte of JSON, which nlohmann's parser is too slow for. This one
// copies no text, and leaves to that one only the rare text with an escape. The fuzzer holds the
// two to the same answers.
#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "replay/torch/document.hpp"

namespace rw::replay::torch {
namespace {

using Kind = Value::Kind;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

class JsonParser {
 public:
  JsonParser(std::string_view bytes, Document& document)
      : begin_(bytes.data()), next_(begin_), end_(begin_ + bytes.size()), document_(document) {
    if (bytes.starts_with("\xEF\xBB\xBF")) next_ += 3;
  }

  Value run() {
    const Value root = value(0);
    skip_blanks();
    if (next_ != end_) stop();
    return root;
  }

 private:
  [[noreturn]] void stop() const {
    if (next_ == end_) reject("is truncated: its JSON breaks off after {} bytes", end_ - begin_);
    reject("is corrupt: it stops being JSON at byte {}", next_ - begin_);
  }

  void skip_blanks() {
    while (next_ != end_ && *next_ <= ' ' &&
           (*next_ == ' ' || *next_ == '\n' || *next_ == '\r' || *next_ == '\t')) {
      ++next_;
    }
  }

  bool skips(char wanted) {
    if (next_ == end_ || *next_ != wanted) return false;
    ++next_;
    return true;
  }

  bool finds(char wanted) {
    skip_blanks();
    return skips(wanted);
  }

  void expect(char wanted) {
    if (!finds(wanted)) stop();
  }

  Value value(std::size_t depth) {
    document_.count_value();
    if (finds('"')) return text();
    if (skips('[')) return container(Kind::list, ']', depth);
    if (skips('{')) return container(Kind::dictionary, '}', depth);
    if (skips('t')) return word("rue", Value::of(Kind::boolean, 1));
    if (skips('f')) return word("alse", Value::of(Kind::boolean, 0));
    if (skips('n')) return word("ull", {});
    return number();
  }

  [[gnu::noinline]] Value container(Kind kind, char closer, std::size_t depth) {
    if (depth == most_nesting) reject_nesting();
    const std::size_t start = stack_.size();
    if (!finds(closer)) {
      do {
        if (kind == Kind::dictionary) {
          document_.count_value();
          expect('"');
          stack_.push_back(text());
          expect(':');
        }
        stack_.push_back(value(depth + 1));
      } while (finds(','));
      expect(closer);
    }
    const Value made = document_.make(kind, std::span(stack_).subspan(start));
    stack_.resize(start);
    return made;
  }

  Value word(std::string_view rest, Value meaning) {
    for (const char letter : rest) {
      if (!skips(letter)) stop();
    }
    return meaning;
  }

  // After its opening quote.
  Value text() {
    const char* first = next_;
    const char* last = first;
    while (last != end_ && *last != '"' && *last != '\\' &&
           static_cast<unsigned char>(*last) >= ' ')
      ++last;
    next_ = last;
    return skips('"') ? Value::of({first, static_cast<std::size_t>(last - first)}) : escaped(first);
  }

  [[gnu::noinline]] Value escaped(const char* first) {
    while (next_ != end_ && *next_ != '"') next_ += *next_ == '\\' && end_ - next_ > 1 ? 2 : 1;
    if (!skips('"')) stop();
    const nlohmann::json decoded = nlohmann::json::parse(first - 1, next_, nullptr, false);
    if (decoded.is_string()) return document_.copy(decoded.get_ref<const std::string&>());
    next_ = first;
    stop();
  }

  void digits() {
    if (next_ == end_ || !is_digit(*next_)) stop();
    next_ = std::find_if_not(next_, end_, is_digit);
  }

  Value number() {
    const char* first = next_;
    skips('-');
    if (!skips('0')) digits();
    const char* end_of_integer = next_;
    if (skips('.')) digits();
    if (skips('e') || skips('E')) {
      if (!skips('+')) skips('-');
      digits();
    }
    std::int64_t integer = 0;
    const bool is_integer =
        next_ == end_of_integer && std::from_chars(first, next_, integer).ec == std::errc();
    return Value::of(is_integer ? Kind::integer : Kind::real, integer);
  }

  const char* begin_;
  const char* next_;
  const char* end_;
  Document& document_;
  std::vector<Value> stack_;  // the items of the containers that are open
};

}  // namespace

Value parse_json(std::string_view bytes, Document& document) {
  return JsonParser(bytes, document).run();
}

}  // namespace rw::replay::torch
