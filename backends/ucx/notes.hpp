// What members tell each other while they set something up together.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "error.hpp"

namespace rw::ucx_backend {

using Fields = std::vector<std::string>;

/// Runs one member's step, and packs the fields that it returns or else the error that it throws.
template <class Step>
std::string note_of(Step step) {
  Fields fields;
  std::string failure;
  try {
    fields = step();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  fields.push_back(failure);
  std::string note;
  for (const std::string& field : fields) {
    const auto size = static_cast<std::uint32_t>(field.size());
    note.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
  }
  return note;
}

/// The `count` fields of a member's note. Throws the member's error if it has one.
inline Fields read_note(std::string_view note, std::size_t count, int world_rank) {
  Fields fields;
  for (std::uint32_t size = 0; note.size() >= sizeof size;) {
    std::memcpy(&size, note.data(), sizeof size);
    fields.emplace_back(note.substr(sizeof size, size));
    note.remove_prefix(sizeof size + fields.back().size());
  }
  const std::string where = "on rank " + std::to_string(world_rank) + ", ";
  if (fields.size() == 1 && !fields[0].empty()) throw Error(RW_ERROR_SETUP, where + fields[0]);
  if (fields.size() != count + 1) {
    throw Error(RW_ERROR_SETUP, where +
                                    "the UCX plugin is of another version; install one "
                                    "version of Rankwise on every host");
  }
  fields.pop_back();
  return fields;
}

}  // namespace rw::ucx_backend
