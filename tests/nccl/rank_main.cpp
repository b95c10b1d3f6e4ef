// One rank of the jobs that nccl_test.cpp starts. Every rank runs the same cases in the same order.
#define DOCTEST_CONFIG_IMPLEMENT
#include <cstdio>

#include "nccl/rank.hpp"

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const int status = doctest::Context(argc, argv).run();
  test::shared_world = {};
  return status;
}
