#include <cstdlib>

#include "rendezvous/hosting.hpp"
#include "rendezvous/meeting.hpp"
#include "rendezvous/rendezvous.hpp"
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

// True if the program asked for a job of its own though a launcher started it among others, whose
// store is then not for this job.
bool stands_apart(const JoinRequest& request) {
  if (request.place.count > 1) return false;
  try {
    return place_from_environment().count > 1;
  } catch (const Failure&) {
    return true;  // the program gave its place itself, so these variables are not its concern
  }
}

std::optional<StoreLocation> locate_store(const JoinRequest& request) {
  if (!request.store_url.empty()) return parse_store_url(request.store_url, "the store's URL");
  if (stands_apart(request)) return std::nullopt;
  auto location = location_from_environment();
  if (location || request.place.count == 1) return location;
  const bool has_host = !or_empty(std::getenv("MASTER_ADDR")).empty();
  if (has_host || !or_empty(std::getenv("MASTER_PORT")).empty()) {
    fail(RW_ERROR_SETUP, "{} is set but {} is not; set both, or RANKWISE_STORE",
         has_host ? "MASTER_ADDR" : "MASTER_PORT", has_host ? "MASTER_PORT" : "MASTER_ADDR");
  }
  fail(RW_ERROR_SETUP,
       "the job has {} processes but no store for them to meet at; set MASTER_ADDR and "
       "MASTER_PORT, or RANKWISE_STORE to tcp://HOST:PORT or file://PATH, or use `rankwise run`",
       request.place.count);
}

Membership join_on(const std::shared_ptr<Store>& store, const JoinRequest& request) {
  return attend(store, open_meeting(*store), request, Deadline(request.timeout));
}

Membership serve_and_join(const Endpoint& endpoint, const JoinRequest& request) {
  struct Served {
    std::shared_ptr<TcpStoreServer> server;
    std::shared_ptr<Store> client;
  };
  const auto served = std::make_shared<Served>();
  served->server = host_tcp_store(endpoint);
  served->client = connect_tcp_store(endpoint, request.timeout);
  try {
    Membership membership = join_on({served, served->client.get()}, request);
    served->server->favour_present_clients(request.timeout);
    return membership;
  } catch (const Failure&) {
    // Just long enough for the others to read the same error.
    served->server->favour_present_clients(std::chrono::seconds(2));
    throw;
  }
}

Membership connect_and_join(const Endpoint& endpoint, const JoinRequest& request,
                            bool server_may_restart) {
  const Deadline deadline(request.timeout);
  for (nanoseconds timeout = request.timeout;; timeout = deadline.left()) {
    const std::shared_ptr<Store> store = connect_tcp_store(endpoint, timeout);
    std::int64_t meeting = -1;
    try {
      meeting = open_meeting(*store);
      return attend(store, meeting, request, deadline);
    } catch (const Failure& failure) {
      // When one program follows another, this may have been the last one's server, now ending.
      const bool try_next = server_may_restart && meeting != 0 && !deadline.passed();
      if (failure.status != RW_ERROR_PEER_LOST || !try_next) throw;
    }
  }
}

Membership find_store_and_join(const JoinRequest& request) {
  if (request.store) return join_on(request.store, request);
  const std::optional<StoreLocation> location = locate_store(request);
  if (!location) return join_on(make_memory_store(), request);
  if (const auto* path = std::get_if<std::string>(&*location)) {
    const nanoseconds patience = std::max<nanoseconds>(request.timeout, std::chrono::seconds(30));
    return join_on(open_file_store(*path, patience), request);
  }
  // The launcher serves the store that it named, and not one that the program chose.
  const bool hosted = settings::store_hosted.flag() &&
                      (request.store_url.empty() || settings::store.text().empty() ||
                       request.store_url == settings::store.text());
  const auto& endpoint = std::get<Endpoint>(*location);
  if (!hosted && request.place.index == 0) return serve_and_join(endpoint, request);
  return connect_and_join(endpoint, request, !hosted);
}

}  // namespace

Membership join_job(const JoinRequest& request) {
  validate(request);
  JoinRequest complete = request;
  if (complete.timeout <= nanoseconds{}) complete.timeout = settings::connect_timeout.duration();
  try {
    Membership membership = find_store_and_join(complete);
    membership.interface = choose_interface(membership.on_one_host, {});
    membership.token = settings::token.text();
    return membership;
  } catch (Failure& failure) {
    if (failure.status == RW_ERROR_PEER_LOST) failure.status = RW_ERROR_SETUP;
    throw;
  }
}

}  // namespace rw
