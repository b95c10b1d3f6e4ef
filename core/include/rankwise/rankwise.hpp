// The C++ API of Rankwise: a typed, header-only layer over rankwise.h.
#pragma once

#include "rankwise/batch.hpp"
#include "rankwise/communicator.hpp"
#include "rankwise/open.hpp"
