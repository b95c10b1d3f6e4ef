// How a supervisor's child forks some of its siblings, so that they share a slow start-up.
//
// The child finds a descriptor's number in RANKWISE_FORK_PLAN. That file holds fields that each end
// with a NUL: the number of a pipe, and then a record for each sibling, which an empty field ends.
// A record has the sibling's index, the descriptors of its standard output and error, and its
// variables as NAME=VALUE. The child forks a helper, which forks the siblings, writes a `Fork` to
// the pipe for each, and exits. The keeper then adopts them, and so sees them end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "platform/descriptor.hpp"

namespace rw {

class ForkPlan {
 public:
  struct Fork {
    std::int32_t child = 0;
    std::int32_t pid = 0;
  };

  /// This and `add` throw a `Failure` if the system refuses.
  ForkPlan();

  void add(int child, int output, int errors,
           const std::vector<std::pair<std::string, std::string>>& environment);

  /// What the forking child needs: an entry of its environment, and descriptors to inherit.
  [[nodiscard]] std::string variable() const;
  [[nodiscard]] const std::vector<int>& descriptors() const { return descriptors_; }

  /// Nothing if no further one has been reported yet.
  std::optional<Fork> next_fork();

 private:
  void write_field(const std::string& text);

  Descriptor file_;
  Descriptor reports_;
  Descriptor reports_inlet_;
  std::vector<int> descriptors_;
};

}  // namespace rw
