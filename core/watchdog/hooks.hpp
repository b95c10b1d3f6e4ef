// Where the library meets this process's watchdog.
#pragma once

#include <chrono>
#include <cstdint>

#include "support/failure.hpp"

namespace rw {

struct GroupIdentity;
struct Job;

namespace watchdog {

/// For threads that a backend starts. The watchdog knows by it that they make no calls.
inline constexpr const char* backend_thread_name = "rankwise-plugin";

/// Throws a `Failure` if RANKWISE_WATCHDOG is malformed.
void check_setting();

/// For a job that has its links, before its members open.
void watch(const Job& job, const GroupIdentity& world);

/// Throws `failure`, an error of the group, with what is known of its cause. Hold no lock.
[[noreturn, gnu::cold]] void throw_explained(std::uint64_t group, const Failure& failure);

/// For each step of a wait whose timeout is its own, so that the error can say who was missing.
void expect_timeout(std::uint64_t group, std::chrono::nanoseconds timeout);

/// Bracket the recording of a batch that starts as one. Half of it could look like a deadlock.
void begin_batch();
void end_batch();

}  // namespace watchdog
}  // namespace rw
