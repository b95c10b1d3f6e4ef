#include "trial.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rw::conform {

rankwise::Array Trial::upload(const Type& type, Bytes bytes) {
  return comm.copy_of(type.view(bytes));
}

Bytes Trial::download(const Type& type, const rankwise::Array& array) {
  Bytes bytes(array.buffer().size_bytes());
  array.copy_to(type.view(bytes));
  return bytes;
}

void Trial::expect(bool holds, std::string_view otherwise) {
  if (!holds && problem_.empty()) problem_ = otherwise;
}

void Trial::expect_elements(std::string_view what, const Type& type,
                            std::span<const std::uint8_t> got,
                            std::span<const std::uint8_t> expected) {
  if (got.size() != expected.size()) {
    return expect(false, fmt::format("{} has {} elements, not {}", what, got.size() / type.size,
                                     expected.size() / type.size));
  }
  if (std::equal(got.begin(), got.end(), expected.begin())) return;
  for (std::size_t at = 0; at < got.size(); at += type.size) {
    if (type.same(&got[at], &expected[at])) continue;
    return expect(false, fmt::format("element {} of {} is {}, not {}", at / type.size, what,
                                     type.describe(&got[at]), type.describe(&expected[at])));
  }
}

void Trial::expect_array(std::string_view what, const Type& type, const rankwise::Array& array,
                         const Bytes& expected) {
  if (array.dtype() != type.dtype) {
    return expect(false, fmt::format("{} has the type {}", what, to_string(array.dtype())));
  }
  expect_elements(what, type, download(type, array), expected);
}

Bytes filler(const Type& type, std::uint64_t count) {
  Bytes bytes(count * type.size, 0x5c);
  return bytes;
}

Cases all_cases(int ranks) {
  Cases cases;
  add_operation_cases(cases, ranks);
  add_helper_cases(cases, ranks);
  add_scenario_cases(cases);
  return cases;
}

}  // namespace rw::conform
