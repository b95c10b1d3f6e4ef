// Structs that begin with their size, once they have grown.
#include <doctest/doctest.h>

#include "dispatch/error.hpp"

namespace {

struct Released {
  std::uint32_t struct_size = sizeof(Released);
  std::uint32_t first = 5;
};

struct Grown {
  std::uint32_t struct_size;
  std::uint32_t first;
  std::uint64_t second;
};

struct Newer {
  Grown known{sizeof(Newer), 5, 6};
  std::uint64_t third = 0;
};

}  // namespace

template <>
inline constexpr std::size_t rw::first_size<Grown> = sizeof(Released);

namespace {

Grown read(const void* given) { return rw::read_sized(static_cast<const Grown*>(given), "thing"); }

}  // namespace

TEST_CASE("a struct of an earlier release is read, with zero for the fields that it lacks") {
  const struct alignas(Grown) {
    Released released;
    std::uint64_t beyond = ~0ULL;
  } old;
  const Grown grown = read(&old);
  CHECK(grown.struct_size == sizeof(Grown));
  CHECK(grown.first == 5);
  CHECK(grown.second == 0);
}

TEST_CASE("a struct of a later release is read unless it sets a new field") {
  Newer newer;
  CHECK(read(&newer).second == 6);
  newer.third = 1;
  CHECK_THROWS_WITH(read(&newer), doctest::Contains("a newer Rankwise"));
}

TEST_CASE("a size that no release had is refused") {
  const Grown unset{4, 5, 6};
  CHECK_THROWS_WITH(read(&unset), doctest::Contains("has a struct_size of 4"));
}
