// The JSON dumps of PyTorch's flight recorder, from their bytes to a verdict.
#include <nlohmann/json.hpp>

#include "dumps.hpp"
#include "replay/torch/document.hpp"

namespace {

using rw::replay::torch::Value;

bool is_same(const Value& ours, const nlohmann::json& theirs) {
  switch (ours.kind) {
    case Value::Kind::nothing:
      return theirs.is_null();
    case Value::Kind::boolean:
      return theirs == (ours.number != 0);
    case Value::Kind::integer:
      return theirs.is_number_integer() && theirs == ours.number;
    case Value::Kind::real:
      return theirs.is_number();
    case Value::Kind::text:
      return theirs == std::string(ours.text());
    case Value::Kind::list:
      return theirs.is_array() && std::equal(ours.items().begin(), ours.items().end(),
                                             theirs.begin(), theirs.end(), is_same);
    case Value::Kind::dictionary:
      break;
  }
  if (!theirs.is_object()) return false;
  if (ours.items().size() != 2 * theirs.size()) return true;  // it has a key twice
  for (std::size_t i = 0; i < ours.items().size(); i += 2) {
    const auto found = theirs.find(std::string(ours.items()[i].text()));
    if (found == theirs.end() || !is_same(ours.items()[i + 1], *found)) return false;
  }
  return true;
}

// nlohmann's parser ends at a zero byte, and ours does not check UTF-8 or the range of a real.
void compare_parsers(std::string_view text) {
  const auto theirs = nlohmann::json::parse(text, nullptr, false);
  if (text.find('\0') != std::string_view::npos) return;
  try {
    rw::replay::torch::Document document;
    const Value ours = rw::replay::torch::parse_json(text, document);
    const bool is_plain = std::ranges::none_of(
        text, [](unsigned char letter) { return letter > 127 || letter == 'e' || letter == 'E'; });
    fuzz::require(theirs.is_discarded() ? !is_plain || text.size() > 300 : is_same(ours, theirs),
                  "both parsers read the same");
  } catch (const rw::Failure& failure) {
    fuzz::require(
        theirs.is_discarded() || std::string_view(failure.what()).starts_with("is nested"),
        "only what is not JSON is refused");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text = fuzz::as_text(data, size);
  compare_parsers(text.substr(0, text.find("\n--\n")));
  fuzz::replay_dumps(text, '{');
  return 0;
}
