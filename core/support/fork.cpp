#include "support/fork.hpp"

#include <pthread.h>

namespace rw {

unsigned forks_so_far = 0;

namespace {

[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });

}  // namespace
}  // namespace rw
