#include <cstdlib>

#include "rendezvous/doorway.hpp"
#include "rendezvous/meeting.hpp"
#include "rendezvous/rendezvous.hpp"
#include "rendezvous/socket.hpp"
#include "rendezvous/stores.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

using std::chrono::nanoseconds;

void validate(const JoinRequest& request) {
  const ProcessPlace& place = request.place;
  if (place.index < 0 || place.index >= place.count) {
    fail(RW_ERROR_SETUP,
         "this is process {} of {}; a job needs one process or more, numbered from 0", place.index,
         place.count);
  }
  if (request.local_ranks < 1) {
    fail(RW_ERROR_SETUP, "a process cannot open {} ranks; open one or more", request.local_ranks);
  }
}

Attended join_on(const std::shared_ptr<Store>& store, const Attendee& attendee) {
  return attend(store, open_meeting(*store), attendee, Deadline(attendee.timeout));
}

Attended serve_and_join(const Doorway& doorway, const Attendee& attendee) {
  net::make_room_for_sockets(attendee.place.count);
  const auto served = std::make_shared<Doorway::Served>(doorway.serve(attendee.timeout));
  try {
    Attended attended = join_on({served, served->client.get()}, attendee);
    served->server->favour_present_clients();
    return attended;
  } catch (const Failure& failure) {
    served->server->favour_present_clients();
    if (failure.status != RW_ERROR_TIMEOUT || served->server->tally().refusals == 0) throw;
    fail(failure.status, "{} (the store refused a caller with another RANKWISE_TOKEN or job)",
         failure.what());
  }
}

Attended connect_and_join(const Doorway& doorway, const Attendee& attendee,
                          bool server_may_restart) {
  const Deadline deadline(attendee.timeout);
  for (nanoseconds timeout = attendee.timeout;; timeout = deadline.left()) {
    const std::shared_ptr<Store> store = doorway.connect(timeout);
    std::int64_t meeting = -1;
    try {
      meeting = open_meeting(*store);
      return attend(store, meeting, attendee, deadline);
    } catch (const Failure& failure) {
      // When one program follows another, this may have been the last one's server, now ending.
      const bool try_next = server_may_restart && meeting != 0 && !deadline.passed();
      if (failure.status != RW_ERROR_PEER_LOST || !try_next) throw;
    }
  }
}

Attended join_at(const std::optional<Venue>& venue, const Attendee& attendee,
                 const std::string& token) {
  if (!venue) return join_on(attendee.store ? attendee.store : make_memory_store(), attendee);
  if (const auto* path = std::get_if<std::string>(&venue->location)) {
    const nanoseconds patience = std::max<nanoseconds>(attendee.timeout, std::chrono::seconds(30));
    return join_on(open_file_store(*path, patience), attendee);
  }
  const Doorway doorway(*venue, token);
  const bool hosted = venue->server == Venue::Server::launcher;
  if (!hosted && attendee.place.index == 0) return serve_and_join(doorway, attendee);
  return connect_and_join(doorway, attendee, !hosted);
}

// A host that every process reaches, or empty. A framework's store is most likely at MASTER_ADDR.
std::string landmark_of(const std::optional<Venue>& venue) {
  const auto* endpoint = venue ? std::get_if<Endpoint>(&venue->location) : nullptr;
  if (endpoint == nullptr) return std::string(or_empty(std::getenv("MASTER_ADDR")));
  return endpoint->is_private ? "" : endpoint->host;
}

}  // namespace

Membership join_job(const JoinRequest& request) {
  validate(request);
  const std::string token = settings::token.text();
  const std::optional<Interface> named = named_interface();
  const std::optional<Venue> venue = request.store ? std::nullopt : find_venue(request);

  Attendee attendee{request, {}};
  if (attendee.timeout <= nanoseconds{}) attendee.timeout = settings::connect_timeout.duration();
  if (!token.empty()) attendee.agreement += ", a RANKWISE_TOKEN";
  if (request.place.count > 1 && !named) {
    attendee.address = address_towards(landmark_of(venue)).value_or("");
  }
  try {
    Attended attended = join_at(venue, attendee, token);
    Membership& membership = attended.membership;
    // Where the store's host knows itself only as loopback, a caller's address shows it the way.
    membership.interface = choose_interface(
        membership.on_one_host, attendee.address.empty() ? attended.an_address : attendee.address);
    membership.token = token;
    return std::move(membership);
  } catch (Failure& failure) {
    if (failure.status == RW_ERROR_PEER_LOST) failure.status = RW_ERROR_SETUP;
    throw;
  }
}

}  // namespace rw
