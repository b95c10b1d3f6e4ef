#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "replay/recording.hpp"

namespace rw::replay::torch {

/// Finds the dumps among a folder's files. Nothing if none is meant as one.
std::optional<Recording> read_dumps(std::span<const std::filesystem::path> paths);

}  // namespace rw::replay::torch
