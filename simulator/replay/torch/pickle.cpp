// The data opcodes of pickle's protocols 2 to 5, as Python's `pickletools` documents them.
#include <algorithm>

#include "replay/torch/document.hpp"

namespace rw::replay::torch {
namespace {

using Kind = Value::Kind;

enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  memoize = 0x94,
  frame = 0x95,
};

// GLOBAL, REDUCE, BUILD, INST, OBJ, the two PERSID, the two NEWOBJ, the three EXT, STACK_GLOBAL.
constexpr std::string_view opcodes_that_run_code = "cRbioPQ\x81\x92\x82\x83\x84\x93";
constexpr std::uint64_t newest_protocol = 5;

class Unpickler {
 public:
  Unpickler(std::string_view bytes, Document& document) : bytes_(bytes), document_(document) {}

  Value run() {
    for (;;) {
      opcode_at_ = next_;
      const auto opcode = static_cast<Opcode>(read_unsigned(1));
      if (opcode == Opcode::stop) break;
      if (!pushes_scalar(opcode) && !builds_container(opcode) && !keeps_books(opcode)) refuse();
    }
    if (stack_.size() != 1 || !marks_.empty() || next_ != bytes_.size()) corrupt();
    return stack_.front();
  }

 private:
  bool pushes_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
        return push({});
      case Opcode::newtrue:
      case Opcode::newfalse:
        return push(Value::of(Kind::boolean, opcode == Opcode::newtrue ? 1 : 0));
      case Opcode::binint1:
      case Opcode::binint2:
        return push(Value::of(Kind::integer, static_cast<std::int64_t>(read_unsigned(
                                                 opcode == Opcode::binint1 ? 1 : 2))));
      case Opcode::binint:
        return push(read_signed(4));
      case Opcode::long1:
        return push(read_signed(read_unsigned(1)));
      case Opcode::binfloat:
        take(8);
        return push(Value::of(Kind::real));
      case Opcode::short_binunicode:
      case Opcode::short_binbytes:
        return push(Value::of(take(read_unsigned(1))));
      case Opcode::binunicode:
      case Opcode::binbytes:
        return push(Value::of(take(read_unsigned(4))));
      default:
        return false;
    }
  }

  // A tuple becomes a list, as it does in JSON.
  bool builds_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_list:
      case Opcode::empty_tuple:
        return push(document_.make(Kind::list));
      case Opcode::empty_dict:
        return push(document_.make(Kind::dictionary));
      case Opcode::tuple1:
        return wrap(last(1));
      case Opcode::tuple2:
        return wrap(last(2));
      case Opcode::tuple3:
        return wrap(last(3));
      case Opcode::tuple:
        return wrap(pop_mark());
      case Opcode::append:
        return extend(Kind::list, last(1));
      case Opcode::appends:
        return extend(Kind::list, pop_mark());
      case Opcode::setitem:
        return extend(Kind::dictionary, last(2));
      case Opcode::setitems:
        return extend(Kind::dictionary, pop_mark());
      default:
        return false;
    }
  }

  bool keeps_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
        if (const std::uint64_t protocol = read_unsigned(1); protocol > newest_protocol) {
          reject("is a pickle of protocol {}, and the newest known is {}", protocol,
                 newest_protocol);
        }
        return true;
      case Opcode::frame:
        take(8);
        return true;
      case Opcode::mark:
        if (marks_.size() == most_nesting) reject_nesting();
        marks_.push_back(stack_.size());
        return true;
      case Opcode::memoize:
        return remember(memo_.size());
      case Opcode::binput:
      case Opcode::long_binput:
        return remember(read_unsigned(opcode == Opcode::binput ? 1 : 4));
      case Opcode::binget:
      case Opcode::long_binget:
        return recall(read_unsigned(opcode == Opcode::binget ? 1 : 4));
      default:
        return false;
    }
  }

  [[noreturn]] void refuse() const {
    const char opcode = bytes_[opcode_at_];
    if (opcodes_that_run_code.find(opcode) == std::string_view::npos) corrupt();
    reject(
        "is refused: its opcode 0x{:02x} at byte {} would import or call Python code, and a "
        "dump holds only data",
        static_cast<unsigned char>(opcode), opcode_at_);
  }

  [[noreturn]] void corrupt() const {
    reject("is corrupt: it stops being a pickle of plain data at byte {}", opcode_at_);
  }

  std::string_view take(std::uint64_t count) {
    if (count > bytes_.size() - next_) {
      reject("is truncated: its pickle breaks off after {} bytes", bytes_.size());
    }
    next_ += count;
    return {bytes_.data() + next_ - count, count};
  }

  std::uint64_t read_unsigned(std::size_t width) {
    const std::string_view digits = take(width);
    std::uint64_t value = 0;
    for (std::size_t i = width; i > 0; --i) {
      value = value << 8 | static_cast<unsigned char>(digits[i - 1]);
    }
    return value;
  }

  Value read_signed(std::size_t width) {
    if (width == 0 || width > 8) {
      take(width);
      return Value::of(width == 0 ? Kind::integer : Kind::real);
    }
    const std::size_t spare = 64 - 8 * width;
    return Value::of(Kind::integer,
                     static_cast<std::int64_t>(read_unsigned(width) << spare) >> spare);
  }

  bool push(Value value) {
    document_.count_value();
    stack_.push_back(value);
    return true;
  }

  [[nodiscard]] std::size_t floor() const { return marks_.empty() ? 0 : marks_.back(); }

  // These two give where on the stack an opcode's items start.
  [[nodiscard]] std::size_t last(std::size_t count) const {
    if (stack_.size() - floor() < count) corrupt();
    return stack_.size() - count;
  }
  std::size_t pop_mark() {
    if (marks_.empty()) corrupt();
    const std::size_t start = marks_.back();
    marks_.pop_back();
    return start;
  }

  bool wrap(std::size_t start) {
    const Value tuple = document_.make(Kind::list, std::span(stack_).subspan(start));
    stack_.resize(start);
    return push(tuple);
  }

  bool extend(Kind kind, std::size_t start) {
    const std::span added = std::span(stack_).subspan(start);
    const bool is_paired = kind == Kind::list || added.size() % 2 == 0;
    if (start == floor() || stack_[start - 1].kind != kind || !is_paired) corrupt();
    auto& items = stack_[start - 1].container->items;
    items.insert(items.end(), added.begin(), added.end());
    stack_.resize(start);
    return true;
  }

  // Writers number the memo in order, so a leap could only serve to make it huge.
  bool remember(std::uint64_t index) {
    if (index > memo_.size()) corrupt();
    document_.count_value();
    if (index == memo_.size()) memo_.emplace_back();
    memo_[index] = stack_[last(1)];
    return true;
  }

  bool recall(std::uint64_t index) {
    if (index >= memo_.size()) corrupt();
    return push(memo_[index]);
  }

  std::string_view bytes_;
  Document& document_;
  std::size_t next_ = 0;
  std::size_t opcode_at_ = 0;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Value> memo_;
};

// The memo lets a few bytes stand for billions of values, or for a list that holds itself. Each
// container is measured once, so this takes linear time.
void measure(Container& container, std::size_t outer_depth, std::size_t most_weight) {
  if (outer_depth + std::max<std::size_t>(container.depth, 1) > most_nesting) reject_nesting();
  if (container.weight != 0) return;
  std::size_t weight = 1 + container.items.size();
  std::size_t depth = 1;
  for (const Value& item : container.items) {
    if (!item.is_container()) continue;
    measure(*item.container, outer_depth + 1, most_weight);
    weight += item.container->weight - 1;
    depth = std::max(depth, item.container->depth + 1);
    if (weight > most_weight) {
      reject("has references that expand to more than {} values a byte, which is the limit",
             most_values_a_byte);
    }
  }
  container.weight = weight;
  container.depth = depth;
}

}  // namespace

Value parse_pickle(std::string_view bytes, Document& document) {
  const Value root = Unpickler(bytes, document).run();
  if (root.is_container()) measure(*root.container, 0, most_values_a_byte * bytes.size());
  return root;
}

}  // namespace rw::replay::torch
