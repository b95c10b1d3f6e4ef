#include "support/fork.hpp"

#include <pthread.h>

namespace rw {
namespace {

unsigned generation = 0;  // written only in a child, while it has one thread

[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

unsigned fork_generation() { return generation; }

}  // namespace rw
