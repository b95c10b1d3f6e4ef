#include "platform/fork_plan.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>

#include "support/failure.hpp"
#include "support/settings.hpp"

namespace rw {
namespace {

[[noreturn]] void cannot_plan() {
  fail(RW_ERROR_SETUP, "cannot start the job: {}; check the limits of `ulimit -a`", error_text());
}

}  // namespace

ForkPlan::ForkPlan() : file_(memfd_create("fork-plan", MFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (!file_ || pipe2(ends.data(), O_CLOEXEC) != 0) cannot_plan();
  reports_ = Descriptor(ends[0]);
  reports_inlet_ = Descriptor(ends[1]);
  fcntl(reports_.get(), F_SETFL, O_NONBLOCK);
  descriptors_ = {file_.get(), reports_inlet_.get()};
  write_field(std::to_string(reports_inlet_.get()));
}

void ForkPlan::add(int child, int output, int errors,
                   const std::vector<std::pair<std::string, std::string>>& environment) {
  descriptors_.insert(descriptors_.end(), {output, errors});
  for (const int number : {child, output, errors}) write_field(std::to_string(number));
  for (const auto& [name, value] : environment) write_field(fmt::format("{}={}", name, value));
  write_field("");
}

std::string ForkPlan::variable() const {
  return fmt::format("{}={}", settings::fork_plan.name, file_.get());
}

std::optional<ForkPlan::Fork> ForkPlan::next_fork() {
  Fork fork;
  if (read(reports_.get(), &fork, sizeof fork) != sizeof fork) return std::nullopt;
  return fork;
}

void ForkPlan::write_field(const std::string& text) {
  if (write(file_.get(), text.c_str(), text.size() + 1) != std::ssize(text) + 1) cannot_plan();
}

}  // namespace rw
