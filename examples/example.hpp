// What the examples share: their command line, made-up data and the checking of results.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace example {

/// Elements `first` to `first + count` of an endless series in [-1, 1) that depends on `seed` only.
/// A rank takes its own part of a data set this way, and all of it for the serial check.
inline std::vector<float> data(unsigned seed, std::int64_t first, std::int64_t count) {
  std::mt19937 random(seed);
  random.discard(first);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 2000) / 1000 - 1;
  return values;
}

/// Equal but for rounding, which differs with the order of a sum. False for NaN.
inline bool near(double a, double b) { return std::abs(a - b) <= 1e-4 * (1 + std::abs(b)); }

inline bool near(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(a, b, [](float x, float y) { return near(x, y); });
}

inline void expect(bool correct, const std::string& what) {
  if (!correct) throw std::runtime_error("wrong result: " + what);
}

/// Runs `program`, which takes nothing or whether `--bug` was given, and returns the exit status.
template <class Program>
int run(int argc, char** argv, Program program) {
  constexpr bool has_bug = std::is_invocable_v<Program, bool>;
  const bool bug = has_bug && argc == 2 && argv[1] == std::string_view("--bug");
  if (argc > 1 && !bug) {
    std::fprintf(stderr, "usage: %s%s\n", argv[0], has_bug ? " [--bug]" : "");
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // a launcher's pipe would hold lines back
  try {
    if constexpr (has_bug) {
      program(bug);
    } else {
      program();
    }
    return 0;
  } catch (const std::exception& error) {  // such as rankwise::Error
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace example
