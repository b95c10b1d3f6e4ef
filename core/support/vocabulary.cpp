#include "support/vocabulary.hpp"

#include <fmt/core.h>

namespace rw {

std::string describe(rw_site site) {
  if (site.file == nullptr || *site.file == '\0') return "an unknown line";
  return site.line == 0 ? site.file : fmt::format("{}:{}", site.file, site.line);
}

}  // namespace rw
