/* The least that a plugin can be: plain C and the required entries, over Unix sockets on one host.
 * Built with CORRUPT_LONG_MESSAGES it flips a bit of each, for the conformance suite to find. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "rankwise/plugin.h"

typedef struct {
  uint64_t tag;
  uint64_t bytes;
} Header;

/* A send, a recv, or a message that has arrived, which has no request and owns its data. */
typedef struct Message {
  struct Message* next;
  Header header;
  char* data;
  uint64_t moved; /* of the header and then the data */
  rw_request* request;
} Message;

typedef struct {
  int socket; /* -1 once the peer has gone */
  Message* sends;
  Message* recvs;
  Message* arrived;
  Message incoming;
} Peer;

struct rw_group {
  int size;
  Peer peers[];
};

typedef struct {
  struct sockaddr_un name;
  socklen_t length;
} Address;

static const rw_services* core;

static void* must(void* allocation) {
  if (allocation == NULL) abort();
  return allocation;
}

static void append(Message** list, Message message) {
  while (*list != NULL) list = &(*list)->next;
  *list = must(malloc(sizeof message));
  **list = message;
}

static void retire(Message** link, rw_error* error) {
  const Message message = **link;
  free(*link);
  *link = message.next;
  if (message.request != NULL) {
    core->complete(message.request, error);
  } else {
    free(message.data);
  }
}

static void fail_all(Message** list, rw_status status, const char* reason) {
  while (*list != NULL) retire(list, core->make_error(status, reason));
}

/* Returns 1 once the whole message has moved, 0 if the socket would block and -1 if it ended. */
static int move(int socket, Message* message, int sending) {
  const uint64_t head = sizeof message->header;
  while (message->moved < head + message->header.bytes) {
    const int in_header = message->moved < head;
    if (!in_header && message->data == NULL) message->data = must(malloc(message->header.bytes));
    char* at = in_header ? (char*)&message->header + message->moved
                         : message->data + (message->moved - head);
    const size_t left = head + (in_header ? 0 : message->header.bytes) - message->moved;
    const ssize_t count = sending ? send(socket, at, left, MSG_DONTWAIT | MSG_NOSIGNAL)
                                  : recv(socket, at, left, MSG_DONTWAIT);
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    message->moved += (uint64_t)count;
  }
  return 1;
}

static void deliver(Message** recv, Message** arrived) {
  const uint64_t bytes = (*recv)->header.bytes;
  rw_error* error = NULL;
  if ((*arrived)->header.bytes != bytes) {
    error = core->make_error(RW_ERROR_BACKEND, "a send and its recv differ in size");
  } else if (bytes > 0) {
    memcpy((*recv)->data, (*arrived)->data, bytes);
#ifdef CORRUPT_LONG_MESSAGES
    if (bytes > 65536) (*recv)->data[1000] ^= 1;
#endif
  }
  retire(arrived, NULL);
  retire(recv, error);
}

static void progress_peer(Peer* peer) {
  while (peer->socket >= 0 && peer->sends != NULL && move(peer->socket, peer->sends, 1) == 1) {
    retire(&peer->sends, NULL);
  }
  while (peer->socket >= 0) {
    const int state = move(peer->socket, &peer->incoming, 0);
    if (state == 0) break;
    if (state < 0) {
      close(peer->socket);
      peer->socket = -1;
    } else {
      append(&peer->arrived, peer->incoming);
      memset(&peer->incoming, 0, sizeof peer->incoming);
    }
  }
  for (Message** recv = &peer->recvs; *recv != NULL;) {
    Message** match = &peer->arrived;
    while (*match != NULL && (*match)->header.tag != (*recv)->header.tag) match = &(*match)->next;
    if (*match != NULL) {
      deliver(recv, match);
    } else {
      recv = &(*recv)->next;
    }
  }
  if (peer->socket < 0) {
    fail_all(&peer->sends, RW_ERROR_PEER_LOST, "the receiver has gone");
    fail_all(&peer->recvs, RW_ERROR_PEER_LOST, "the sender has gone");
  }
}

static void minimal_progress(rw_group* group) {
  for (int rank = 0; rank < group->size; ++rank) progress_peer(&group->peers[rank]);
}

static rw_error* minimal_submit(rw_group* group, const rw_op* op, rw_request* request) {
  Peer* peer = &group->peers[op->peer];
  const int sending = op->kind == RW_OP_SEND;
  const rw_buffer* buffer = sending ? &op->input : &op->output;
  append(sending ? &peer->sends : &peer->recvs,
         (Message){.header = {op->tag, buffer->count * buffer->element_size},
                   .data = buffer->data,
                   .request = request});
  return NULL;
}

static void minimal_close(rw_group* group) {
  for (Peer* peer = group->peers; peer < group->peers + group->size; ++peer) {
    if (peer->socket >= 0) close(peer->socket);
    fail_all(&peer->sends, RW_ERROR_ABORTED, "the group was closed");
    fail_all(&peer->recvs, RW_ERROR_ABORTED, "the group was closed");
    while (peer->arrived != NULL) retire(&peer->arrived, NULL);
    free(peer->incoming.data);
  }
  free(group);
}

static rw_error* system_error(void) { return core->make_error(RW_ERROR_SETUP, strerror(errno)); }

static void keep_address(void* address, const void* value, size_t size) {
  if (size == sizeof(Address)) memcpy(address, value, size);
}

static rw_error* publish(const rw_group_info* info, int listener) {
  Address address;
  memset(&address, 0, sizeof address);
  address.name.sun_family = AF_UNIX;
  address.length = sizeof address.name;
  struct sockaddr* name = (struct sockaddr*)&address.name;
  /* Binding to no name picks a free one in the abstract namespace. */
  if (bind(listener, name, sizeof(sa_family_t)) != 0 || listen(listener, info->size) != 0 ||
      getsockname(listener, name, &address.length) != 0) {
    return system_error();
  }
  char key[16];
  snprintf(key, sizeof key, "%d", info->rank);
  return info->store->set(info->store->context, key, &address, sizeof address);
}

static rw_error* dial(const rw_group_info* info, rw_group* group, int rank) {
  char key[16];
  snprintf(key, sizeof key, "%d", rank);
  Address address = {.length = 0};
  rw_error* error =
      info->store->get(info->store->context, key, info->connect_timeout_ns, keep_address, &address);
  if (error != NULL) return error;
  const int link = group->peers[rank].socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(link, (struct sockaddr*)&address.name, address.length) != 0 ||
      send(link, &info->rank, sizeof info->rank, MSG_NOSIGNAL) != sizeof info->rank) {
    return system_error();
  }
  return NULL;
}

static rw_error* answer(const rw_group_info* info, rw_group* group, int listener) {
  struct pollfd caller = {.fd = listener, .events = POLLIN};
  if (poll(&caller, 1, (int)(info->connect_timeout_ns / 1000000)) != 1) {
    return core->make_error(RW_ERROR_SETUP, "a member did not connect in time");
  }
  const int link = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  if (link < 0) return system_error();
  int32_t rank = -1;
  if (recv(link, &rank, sizeof rank, MSG_WAITALL) != sizeof rank || rank < 0 ||
      rank >= group->size) {
    close(link);
    return core->make_error(RW_ERROR_SETUP, "a member did not give its rank");
  }
  group->peers[rank].socket = link;
  return NULL;
}

static rw_error* minimal_open(const rw_group_info* info, rw_group** opened) {
  rw_group* group = must(calloc(1, sizeof(rw_group) + (size_t)info->size * sizeof(Peer)));
  group->size = info->size;
  for (int rank = 0; rank < info->size; ++rank) group->peers[rank].socket = -1;
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  rw_error* error = publish(info, listener);
  for (int rank = 0; rank < info->size && error == NULL; ++rank) {
    if (rank < info->rank) error = dial(info, group, rank);
    if (rank > info->rank) error = answer(info, group, listener);
  }
  close(listener);
  if (error != NULL) {
    minimal_close(group);
  } else {
    *opened = group;
  }
  return error;
}

static rw_error* minimal_init(const rw_services* services) {
  core = services;
  return NULL;
}

const rw_plugin* rw_plugin_entry(void) {
  /* The table ends where the optional entries begin, as an old plugin's would. */
  static const rw_plugin table = {.struct_size = offsetof(rw_plugin, is_native),
                                  .abi = RW_PLUGIN_ABI,
                                  .name = "minimal",
                                  .version = "1",
                                  .init = minimal_init,
                                  .open = minimal_open,
                                  .close = minimal_close,
                                  .submit = minimal_submit,
                                  .progress = minimal_progress};
  return &table;
}
