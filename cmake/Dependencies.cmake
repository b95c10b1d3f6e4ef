# The libraries that every build needs. All are looked for first, so that one error names all that
# are missing: under pip, it is the only thing that a user reads.

find_package(Threads REQUIRED)

# rankwise_need(NAME DEBIAN_PACKAGE FEDORA_PACKAGE CONDA_PACKAGE [FIND_PACKAGE_ARGUMENT...])
macro(rankwise_need name debian fedora conda)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND rankwise_missing ${name})
    string(APPEND rankwise_from_debian " ${debian}")
    string(APPEND rankwise_from_fedora " ${fedora}")
    string(APPEND rankwise_from_conda " ${conda}")
  endif()
endmacro()

rankwise_need(Boost libboost-context-dev boost-devel libboost-devel CONFIG COMPONENTS context)
rankwise_need(CLI11 libcli11-dev cli11-devel cli11)
rankwise_need(fmt libfmt-dev fmt-devel fmt)
rankwise_need(nlohmann_json nlohmann-json3-dev json-devel nlohmann_json)
if(RANKWISE_BUILD_TESTS)
  rankwise_need(doctest doctest-dev doctest-devel doctest)
endif()

if(rankwise_missing)
  list(JOIN rankwise_missing ", " rankwise_missing)
  message(FATAL_ERROR
    "Rankwise needs libraries that were not found: ${rankwise_missing}. Install them, and try again:\n"
    "  Debian, Ubuntu:  sudo apt-get install${rankwise_from_debian}\n"
    "  Fedora:          sudo dnf install${rankwise_from_fedora}\n"
    "  conda:           conda install -c conda-forge${rankwise_from_conda}\n"
    "If they are in a folder of your own, name it in the variable CMAKE_PREFIX_PATH.")
endif()
