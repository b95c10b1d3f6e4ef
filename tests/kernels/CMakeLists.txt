rankwise_test(kernels OPTIMISED
  SOURCES half_test.cpp reduce_test.cpp vector_test.cpp LINKS rankwise_kernels)
