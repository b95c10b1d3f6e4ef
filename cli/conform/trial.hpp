#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rankwise/communicator.hpp"
#include "values.hpp"

namespace rw::conform {

/// One rank's run of one case. A failed expectation is noted and the case goes on, so that the
/// ranks stay in step.
class Trial {
 public:
  Trial(rankwise::Communicator& world, bool works_on_devices)
      : comm(world), on_devices(works_on_devices) {}

  rankwise::Communicator& comm;
  const bool on_devices;

  /// Copies elements to where the backend works, and back.
  rankwise::Array upload(const Type& type, Bytes bytes);
  static Bytes download(const Type& type, const rankwise::Array& array);

  void expect(bool holds, std::string_view otherwise);
  void expect_elements(std::string_view what, const Type& type, std::span<const std::uint8_t> got,
                       std::span<const std::uint8_t> expected);
  void expect_array(std::string_view what, const Type& type, const rankwise::Array& array,
                    const Bytes& expected);

  /// The first expectation that failed; empty if none did.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  std::string problem_;
};

/// What an output holds before its operation, and guards hold throughout.
Bytes filler(const Type& type, std::uint64_t count);

struct Case {
  std::string name;
  std::function<void(Trial&)> run;
  /// A backend that works on devices may refuse it as unsupported, provided that every rank does.
  bool is_optional_on_devices = false;
};

using Cases = std::vector<Case>;

void add_operation_cases(Cases& cases, int ranks);
void add_helper_cases(Cases& cases, int ranks);
void add_scenario_cases(Cases& cases);

/// The same list in every process.
Cases all_cases(int ranks);

}  // namespace rw::conform
