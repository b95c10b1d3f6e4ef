rankwise_internal(rankwise_kernels SOURCES reduce.cpp)

# -O2 leaves these loops scalar, and so does care for floating-point traps, which nothing here uses.
target_compile_options(rankwise_kernels PRIVATE -fno-trapping-math)
if(NOT RANKWISE_SANITIZE)
  target_compile_options(rankwise_kernels PRIVATE -O3)
endif()
