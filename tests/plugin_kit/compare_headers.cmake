# Fails unless the headers under CURRENT keep every constant and struct member of those in FROZEN,
# with its value or its place and type. It writes those as assertions, for COMPILER to check.
set(code "#include <rankwise/plugin.h>\n")

foreach(header types.h plugin.h)
  file(READ "${FROZEN}/${header}" text)
  string(REGEX REPLACE "/\\*([^*]|\\*+[^*/])*\\*+/" "" text "${text}")
  string(REPLACE ";" "@" text "${text}") # which CMake's lists leave alone

  string(REGEX MATCHALL "RW_[A-Z0-9_]+ = [^,}\n]+" constants "${text}")
  string(REGEX MATCHALL "typedef struct rw_[a-z_]+ {[^}]+}" structs "${text}")
  if(NOT constants OR NOT structs)
    message(FATAL_ERROR "${header} seems to have no constants or no structs")
  endif()

  foreach(constant IN LISTS constants)
    string(REPLACE " = " " == " condition "${constant}")
    string(APPEND code "_Static_assert(${condition}, \"a constant has changed\")@\n")
  endforeach()

  foreach(struct IN LISTS structs)
    string(REGEX MATCH "(rw_[a-z_]+) {([^}]+)}" _ "${struct}")
    set(new "${CMAKE_MATCH_1}")
    set(old "struct frozen_${CMAKE_MATCH_1}")
    set(body "${CMAKE_MATCH_2}")
    string(APPEND code "${old} {${body}}@\n")
    if(NOT body MATCHES "struct_size")
      string(APPEND code "_Static_assert(sizeof(${old}) == sizeof(${new}), \"${new} has grown\")@\n")
    endif()
    string(REGEX MATCHALL "\\(\\*[a-z_]+\\)|[a-z_]+@" members "${body}")
    list(TRANSFORM members REPLACE "[^a-z_]" "")
    foreach(member IN LISTS members)
      string(APPEND code
        "_Static_assert(offsetof(${old}, ${member}) == offsetof(${new}, ${member}) &&\n"
        "  __builtin_types_compatible_p(__typeof__(((${old}*)0)->${member}),\n"
        "                               __typeof__(((${new}*)0)->${member})),\n"
        "  \"${new}.${member} has moved or changed its type\")@\n")
    endforeach()
  endforeach()
endforeach()

string(REPLACE "@" ";" code "${code}")
file(WRITE frozen_headers.c "${code}")
execute_process(COMMAND "${COMPILER}" -fsyntax-only "-I${CURRENT}" frozen_headers.c
  COMMAND_ERROR_IS_FATAL ANY)
