#pragma once

#include <optional>
#include <string_view>

#include "rankwise/report.hpp"

namespace rw::sim {

constexpr std::optional<rankwise::sim::Model> model_named(std::string_view name) {
  using rankwise::sim::Model;
  for (const Model model : {Model::nccl, Model::gloo, Model::ucx}) {
    if (name == to_string(model)) return model;
  }
  return std::nullopt;
}

}  // namespace rw::sim
