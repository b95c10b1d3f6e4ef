# Debian's cross compiler, with the arm64 libraries that run.sh unpacks into RANKWISE_ARM64_ROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CMAKE_PREFIX_PATH "$ENV{RANKWISE_ARM64_ROOT}/usr")
set(RANKWISE_GCC aarch64-linux-gnu-gcc CACHE FILEPATH "")
