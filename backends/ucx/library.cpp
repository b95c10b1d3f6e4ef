// As it loads, UCX takes over several signals and patches libc's memory functions, unless variables
// tell it not to. A plugin that linked it could not set them in time.
#include "library.hpp"

#include <dlfcn.h>
#include <ucs/debug/log_def.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "error.hpp"

namespace rw::ucx_backend {
namespace {

thread_local Complaints* listener = nullptr;

/// Sets, for a scope, those of the variables that the user has not.
class QuietLoading {
 public:
  QuietLoading() {
    for (const auto& [name, value] : {std::pair{"UCX_HANDLE_ERRORS", "none"},
                                      {"UCX_ERROR_SIGNALS", ""},
                                      {"UCX_DEBUG_SIGNO", "0"},
                                      {"UCX_MEM_EVENTS", "n"}}) {
      if (std::getenv(name) != nullptr) continue;
      added_.push_back(name);
      setenv(name, value, 0);
    }
  }
  ~QuietLoading() {
    for (const char* name : added_) unsetenv(name);
  }
  QuietLoading(const QuietLoading&) = delete;
  QuietLoading& operator=(const QuietLoading&) = delete;

 private:
  std::vector<const char*> added_;
};

void* open_library() {
  const QuietLoading quiet;
  constexpr int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
  if (void* library = dlopen("libucp.so.0", flags)) return library;
  const std::string reason = dlerror();
  if (void* library = dlopen(UCX_LIBRARY_AT_BUILD, flags)) return library;
  throw Error(RW_ERROR_SETUP, "UCX does not load: " + reason +
                                  "; install it (libucx0), or add its folder to LD_LIBRARY_PATH");
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function != nullptr) return;
  throw Error(RW_ERROR_SETUP,
              std::string("the installed UCX lacks ") + name + "; install UCX 1.13 or later");
}

ucs_log_func_rc_t intercept(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                            ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                            const char* format, va_list arguments) {
  const bool is_complaint = level == UCS_LOG_LEVEL_ERROR || level == UCS_LOG_LEVEL_WARN;
  if (listener == nullptr || !is_complaint) return UCS_LOG_FUNC_RC_CONTINUE;
  std::array<char, 512> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  if (rw_error* error = guarded([&] { listener->add(line.data()); })) services->free_error(error);
  return UCS_LOG_FUNC_RC_STOP;
}

}  // namespace

void load_library() {
  void* library = open_library();
#define RW_FIND(name) find(library, "ucp_" #name, ucp.name);
  RW_UCP_FUNCTIONS(RW_FIND)
#undef RW_FIND
  find(library, "ucs_status_string", ucp.status_string);
  decltype(&ucs_log_push_handler) push_handler = nullptr;
  find(library, "ucs_log_push_handler", push_handler);
  // Whoever sets UCX's log level wants its log as it is.
  if (std::getenv("UCX_LOG_LEVEL") == nullptr) push_handler(intercept);
}

Complaints::Complaints() : outer_(std::exchange(listener, this)) {}

Complaints::~Complaints() { listener = outer_; }

void Complaints::add(const char* line) {
  (first_.empty() ? first_ : last_) = line;
  services->log(RW_LOG_DEBUG, (std::string("UCX: ") + line).c_str());
}

std::string Complaints::remark() const {
  if (first_.empty()) return "";
  return " (UCX said: " + first_ + (last_.empty() || last_ == first_ ? "" : "; " + last_) + ")";
}

void Complaints::check(ucs_status_t status, const std::string& action, const char* remedy) const {
  if (status == UCS_OK) return;
  throw Error(RW_ERROR_SETUP, action + ": " + ucp.status_string(status) + remark() + "; " + remedy);
}

}  // namespace rw::ucx_backend
