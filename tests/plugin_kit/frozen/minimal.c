/* A whole backend in plain C, with the required entries only. It carries sends and recvs between
 * the processes of one Linux machine over Unix sockets, and Rankwise builds every collective from
 * those. docs/plugins.md goes through it.
 *
 *     cc -shared -fPIC $(pkg-config --cflags rankwise) minimal.c -o librankwise-minimal.so
 *     rankwise conform ./librankwise-minimal.so
 */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <rankwise/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Goes ahead of each message's data on the socket. */
typedef struct {
  uint64_t tag;
  uint64_t bytes;
} Header;

/* A send, a recv, or a message from a peer, which has no request and owns its data. */
typedef struct Message {
  struct Message* next;
  Header header;
  char* data;
  uint64_t moved; /* of the header and then the data */
  rw_request* request;
} Message;

/* The lists are oldest first. */
typedef struct {
  int socket; /* -1 once the peer has gone */
  Message* sends;
  Message* recvs;
  Message* arrived;
  Message* arriving;
} Peer;

/* The core never overlaps calls on one group, so it needs no lock. */
struct rw_group {
  int size;
  Peer peers[];
};

static const rw_services* core;

static rw_error* out_of_memory(void) {
  return core->make_error(RW_ERROR_OUT_OF_MEMORY, "the minimal plugin ran out of memory");
}

/* ---- Lists of messages ---- */

static void append(Message** list, Message* message) {
  while (*list != NULL) list = &(*list)->next;
  *list = message;
}

/* Takes a message off its list. A request ends here, and so exactly once. */
static void retire(Message** link, rw_error* error) {
  Message* message = *link;
  *link = message->next;
  if (message->request != NULL) {
    core->complete(message->request, error);
  } else {
    free(message->data);
  }
  free(message);
}

static void fail_all(Peer* peer, rw_status status, const char* reason) {
  while (peer->sends != NULL) retire(&peer->sends, core->make_error(status, reason));
  while (peer->recvs != NULL) retire(&peer->recvs, core->make_error(status, reason));
}

static void hang_up(Peer* peer) {
  if (peer->socket >= 0) close(peer->socket);
  peer->socket = -1;
}

/* ---- Moving bytes ---- */

typedef enum { DONE, WOULD_BLOCK, PEER_GONE, NO_MEMORY } Outcome;

static Outcome transfer(int socket, Message* message, int is_send) {
  const uint64_t head = sizeof message->header;
  while (message->moved < head + message->header.bytes) {
    const int in_header = message->moved < head;
    if (!in_header && message->data == NULL) message->data = malloc(message->header.bytes);
    if (!in_header && message->data == NULL) return NO_MEMORY;
    char* at = in_header ? (char*)&message->header + message->moved
                         : message->data + (message->moved - head);
    const size_t left = head + (in_header ? 0 : message->header.bytes) - message->moved;
    const ssize_t count = is_send ? send(socket, at, left, MSG_DONTWAIT | MSG_NOSIGNAL)
                                  : recv(socket, at, left, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return WOULD_BLOCK;
    if (count <= 0) return PEER_GONE;
    message->moved += (uint64_t)count;
  }
  return DONE;
}

/* Reads even what no recv has asked for yet, so that one tag never holds up another. */
static Outcome read_all(Peer* peer) {
  for (;;) {
    if (peer->arriving == NULL) peer->arriving = calloc(1, sizeof(Message));
    if (peer->arriving == NULL) return NO_MEMORY;
    const Outcome outcome = transfer(peer->socket, peer->arriving, 0);
    if (outcome != DONE) return outcome;
    append(&peer->arrived, peer->arriving);
    peer->arriving = NULL;
  }
}

static void deliver(Message** recv, Message** arrived) {
  const uint64_t bytes = (*recv)->header.bytes;
  rw_error* error = NULL;
  if ((*arrived)->header.bytes != bytes) {
    error = core->make_error(RW_ERROR_BACKEND, "a send and its recv differ in size");
  } else if (bytes > 0) {
    memcpy((*recv)->data, (*arrived)->data, bytes);
  }
  retire(arrived, NULL);
  retire(recv, error);
}

/* Gives each recv the oldest message that has its tag. */
static void match(Peer* peer) {
  for (Message** recv = &peer->recvs; *recv != NULL;) {
    Message** found = &peer->arrived;
    while (*found != NULL && (*found)->header.tag != (*recv)->header.tag) found = &(*found)->next;
    if (*found != NULL) {
      deliver(recv, found);
    } else {
      recv = &(*recv)->next;
    }
  }
}

static void progress_peer(Peer* peer) {
  if (peer->socket >= 0) {
    while (peer->sends != NULL && transfer(peer->socket, peer->sends, 1) == DONE) {
      retire(&peer->sends, NULL);
    }
    const Outcome outcome = read_all(peer);
    if (outcome == NO_MEMORY)
      fail_all(peer, RW_ERROR_OUT_OF_MEMORY, "a message is too long to hold");
    if (outcome != WOULD_BLOCK) hang_up(peer);
  }
  /* A peer that has finished may leave, and what it sent before still counts. */
  match(peer);
  if (peer->socket < 0) fail_all(peer, RW_ERROR_PEER_LOST, "the peer has closed its socket");
}

/* ---- Connecting: each rank calls those below it, and answers those above ---- */

typedef struct {
  struct sockaddr_un name;
  socklen_t length;
} Address;

static rw_error* cannot(const char* what) {
  char text[200];
  snprintf(text, sizeof text, "the minimal plugin cannot %s: %s", what, strerror(errno));
  return core->make_error(RW_ERROR_SETUP, text);
}

static rw_error* publish(const rw_group_info* info, int listener) {
  Address address;
  memset(&address, 0, sizeof address);
  address.name.sun_family = AF_UNIX;
  address.length = sizeof address.name;
  struct sockaddr* name = (struct sockaddr*)&address.name;
  /* Binding to no name picks a free one, which leaves no file behind. */
  if (listener < 0 || bind(listener, name, sizeof(sa_family_t)) != 0 ||
      listen(listener, info->size) != 0 || getsockname(listener, name, &address.length) != 0) {
    return cannot("listen");
  }
  char key[16];
  snprintf(key, sizeof key, "%d", info->rank);
  return info->store->set(info->store->context, key, &address, sizeof address);
}

static void keep_address(void* address, const void* value, size_t size) {
  if (size == sizeof(Address)) memcpy(address, value, size);
}

static rw_error* call(const rw_group_info* info, rw_group* group, int rank) {
  char key[16];
  snprintf(key, sizeof key, "%d", rank);
  Address address = {.length = 0};
  rw_error* error =
      info->store->get(info->store->context, key, info->connect_timeout_ns, keep_address, &address);
  if (error != NULL) return error;
  const int link = group->peers[rank].socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (link < 0 || connect(link, (struct sockaddr*)&address.name, address.length) != 0 ||
      send(link, &info->rank, sizeof info->rank, MSG_NOSIGNAL) != sizeof info->rank) {
    return cannot("reach a member, which must be on this machine");
  }
  return NULL;
}

/* Such a socket has no file permissions, so any user of the machine could call it. */
static int is_own_user(int link) {
  struct ucred caller;
  socklen_t size = sizeof caller;
  return getsockopt(link, SOL_SOCKET, SO_PEERCRED, &caller, &size) == 0 && caller.uid == geteuid();
}

static rw_error* answer(const rw_group_info* info, rw_group* group, int listener) {
  const int64_t timeout_ms = info->connect_timeout_ns / 1000000;
  struct pollfd caller = {.fd = listener, .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&caller, 1, timeout_ms < INT_MAX ? (int)timeout_ms : INT_MAX)) != 1) {
    return core->make_error(RW_ERROR_SETUP, "a member did not connect in time");
  }
  const int link = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  if (link < 0) return cannot("answer a member");
  int32_t rank = -1;
  if (!is_own_user(link) ||
      TEMP_FAILURE_RETRY(recv(link, &rank, sizeof rank, MSG_WAITALL)) != sizeof rank ||
      rank <= info->rank || rank >= group->size || group->peers[rank].socket >= 0) {
    close(link);
    return core->make_error(RW_ERROR_SETUP, "a caller is no member of the group");
  }
  group->peers[rank].socket = link;
  return NULL;
}

/* ---- The entries ---- */

static rw_error* minimal_init(const rw_services* services) {
  core = services;
  return NULL;
}

static void minimal_close(rw_group* group) {
  for (Peer* peer = group->peers; peer < group->peers + group->size; ++peer) {
    hang_up(peer);
    fail_all(peer, RW_ERROR_ABORTED, "the group was closed");
    while (peer->arrived != NULL) retire(&peer->arrived, NULL);
    if (peer->arriving != NULL) retire(&peer->arriving, NULL);
  }
  free(group);
}

static rw_error* minimal_open(const rw_group_info* info, rw_group** opened) {
  rw_group* group = calloc(1, sizeof(rw_group) + (size_t)info->size * sizeof(Peer));
  if (group == NULL) return out_of_memory();
  group->size = info->size;
  for (int rank = 0; rank < info->size; ++rank) group->peers[rank].socket = -1;

  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  rw_error* error = publish(info, listener);
  for (int rank = 0; rank < info->size && error == NULL; ++rank) {
    if (rank < info->rank) error = call(info, group, rank);
    if (rank > info->rank) error = answer(info, group, listener);
  }
  if (listener >= 0) close(listener);

  if (error != NULL) {
    minimal_close(group);
  } else {
    *opened = group;
  }
  return error;
}

/* Without `is_native`, the only kinds that come here are send and recv. */
static rw_error* minimal_submit(rw_group* group, const rw_op* op, rw_request* request) {
  Message* message = malloc(sizeof *message);
  if (message == NULL) return out_of_memory();
  const int is_send = op->kind == RW_OP_SEND;
  const rw_buffer* buffer = is_send ? &op->input : &op->output;
  *message = (Message){.header = {op->tag, buffer->count * buffer->element_size},
                       .data = buffer->data,
                       .request = request};
  Peer* peer = &group->peers[op->peer];
  append(is_send ? &peer->sends : &peer->recvs, message);
  return NULL;
}

static void minimal_progress(rw_group* group) {
  for (int rank = 0; rank < group->size; ++rank) progress_peer(&group->peers[rank]);
}

const rw_plugin* rw_plugin_entry(void) {
  static const rw_plugin table = {.struct_size = sizeof(rw_plugin),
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
