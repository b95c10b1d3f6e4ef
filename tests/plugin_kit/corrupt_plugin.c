/* The example plugin with a fault for the conformance suite to find: it flips a bit of each long
 * message. */
#include <dlfcn.h>
#include <rankwise/plugin.h>
#include <stdlib.h>

typedef struct {
  rw_request* request;
  char* victim; /* NULL if the message is spared */
} Watched;

static const rw_plugin* sound;
static const rw_services* core;

static void complete(rw_request* request, rw_error* error) {
  const Watched watched = *(Watched*)request;
  free(request);
  if (watched.victim != NULL) *watched.victim ^= 1;
  core->complete(watched.request, error);
}

static rw_error* init(const rw_services* services) {
  static rw_services watching;
  core = services;
  watching = *services;
  watching.complete = complete;
  return sound->init(&watching);
}

static rw_error* submit(rw_group* group, const rw_op* op, rw_request* request) {
  Watched* watched = malloc(sizeof *watched);
  const int is_long = op->kind == RW_OP_RECV && op->output.count * op->output.element_size > 65536;
  *watched = (Watched){request, is_long ? (char*)op->output.data + 1000 : NULL};
  return sound->submit(group, op, (rw_request*)watched);
}

const rw_plugin* rw_plugin_entry(void) {
  static rw_plugin table;
  const rw_plugin* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(dlopen(MINIMAL_PLUGIN, RTLD_NOW), "rw_plugin_entry");
  sound = entry();
  table = *sound;
  table.init = init;
  table.submit = submit;
  return &table;
}
