// The C API: facts about the library, and errors.
#include "dispatch/error.hpp"
#include "loader/backend.hpp"
#include "rankwise/rankwise.h"
#include "record/log.hpp"
#include "support/text.hpp"
#include "support/vocabulary.hpp"

using namespace rw;

namespace {

const char* null_if_empty(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

const char* rw_version() { return RANKWISE_VERSION; }

const char* rw_intern(const char* text) { return intern(or_empty(text)); }

const char* rw_dtype_name(rw_dtype dtype) { return dtype_name(dtype); }

const char* rw_reduce_op_name(rw_reduce_op op) { return reduce_op_name(op); }

const char* rw_op_name(rw_op_kind kind) { return op_name(kind); }

size_t rw_dtype_size(rw_dtype dtype) { return dtype_size(dtype); }

rw_error* rw_list_plugins(void (*visit)(void*, const rw_plugin_status*), void* context) {
  return guarded([&] {
    require(visit, "visitor");
    for_each_plugin([&](const std::string& name, const std::string& path) {
      rw_plugin_status status{sizeof status, name.c_str(), path.c_str(), nullptr, nullptr};
      const ErrorPtr problem(guarded([&] {
        const char* version = load_backend(path).table.version;
        status.version = version != nullptr ? version : "";
      }));
      if (problem) status.problem = problem->what();
      visit(context, &status);
    });
  });
}

rw_error* rw_save_records(const char* folder) {
  return guarded([&] { record::save_records(std::string(or_empty(folder))); });
}

rw_error* rw_error_create(rw_status status, const char* message) {
  return new rw_error(Failure(status, std::string(or_empty(message))));
}

void rw_error_free(rw_error* error) { delete error; }

rw_status rw_error_status(const rw_error* error) {
  return error == nullptr ? RW_OK : error->status;
}

const char* rw_error_message(const rw_error* error) {
  return error == nullptr ? "" : error->what();
}

const char* rw_error_finding_kind(const rw_error* error) {
  return error == nullptr ? nullptr : null_if_empty(error->finding_kind);
}

const int32_t* rw_error_lost_ranks(const rw_error* error, size_t* count) {
  if (count != nullptr) *count = error == nullptr ? 0 : error->lost_ranks.size();
  return error == nullptr ? nullptr : error->lost_ranks.data();
}

const char* rw_error_finding_json(const rw_error* error) {
  return error == nullptr ? nullptr : null_if_empty(error->finding_json);
}
