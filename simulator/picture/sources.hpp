#pragma once

#include <map>
#include <string>
#include <vector>

#include "rankwise/report.hpp"

namespace rw::picture {

/// The user's source files, each read once.
class Sources {
 public:
  /// None if it cannot be read. Long lines are cut, and indentation is kept.
  const std::vector<std::string>& lines_of(const std::string& path);

 private:
  std::map<std::string, std::vector<std::string>> files_;
};

/// Adds the text of the lines that the report points at, where their files can be read.
void quote_sources(rankwise::sim::Report& report);

}  // namespace rw::picture
