#pragma once

#include <cstdint>
#include <memory>

#include "rendezvous/deadline.hpp"
#include "rendezvous/rendezvous.hpp"

namespace rw {

/// The number of the meeting that is open on `store`: how many have ended, well or badly.
std::int64_t open_meeting(Store& store);

struct Attendee : JoinRequest {
  std::string address;  // its own, on the way to the store; empty if that is loopback or unknown
};

struct Attended {
  Membership membership;
  std::string an_address;  // the first `address` of any attendee
};

/// Takes part in a meeting until it ends. Errors of the meeting reach everyone who attends it.
Attended attend(const std::shared_ptr<Store>& store, std::int64_t meeting_number,
                const Attendee& request, const Deadline& deadline);

}  // namespace rw
