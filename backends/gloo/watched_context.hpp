#pragma once

#include <gloo/context.h>

#include <memory>

#include "flight.hpp"
#include "mesh.hpp"

namespace rw::gloo_backend {

/// A context for Gloo's collectives whose every message, from their own scratch buffers too, is a
/// transfer of `flight`. They then notice an abort or a lost peer as sends and recvs do.
std::shared_ptr<gloo::Context> watched_context(Mesh& mesh, Flight& flight);

}  // namespace rw::gloo_backend
