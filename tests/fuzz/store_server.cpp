// The input is a series of steps: a byte that picks one of four clients and whether it leaves, a
// length, and so many bytes from that client.
#include <array>
#include <memory>

#include "fuzz.hpp"
#include "rendezvous/store_service.hpp"

namespace {

using Client = rw::StoreService::Client;

void read_replies(Client& client) {
  std::string_view replies = client.output;
  while (!replies.empty()) {
    const rw::wire::Parsed parsed = rw::wire::parse(replies);
    fuzz::require(parsed.message && parsed.message->kind >= rw::wire::Kind::done,
                  "the server sends only whole replies");
    replies.remove_prefix(parsed.size);
  }
  client.output.clear();
}

}  // namespace

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rw::StoreService service(1024);
  std::array<std::unique_ptr<Client>, 4> clients;
  for (std::string_view steps = fuzz::as_text(data, size); steps.size() >= 2;) {
    std::unique_ptr<Client>& client = clients[steps[0] & 3];
    const bool leaves = (steps[0] & 4) != 0;
    const std::string_view bytes = steps.substr(2, static_cast<unsigned char>(steps[1]));
    steps.remove_prefix(2 + bytes.size());

    if (!client) client = std::make_unique<Client>();
    client->input += bytes;
    const bool stays = service.serve(*client) && !leaves;
    read_replies(*client);
    if (!stays) {
      service.forget(*client);
      client.reset();
    }
    while (Client* woken = service.take_woken()) {
      fuzz::require(service.serve(*woken), "no client is dropped for what another sent");
      fuzz::require(woken->due.empty(), "a get is answered once its key is set");
      read_replies(*woken);
    }
  }
  return 0;
}
