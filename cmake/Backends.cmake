# Adds the plugins that RANKWISE_PLUGINS asks for. Each folder leaves its plugin out if it does not
# find the library.

set(rankwise_backends gloo nccl ucx)
string(REPLACE "," ";" rankwise_wanted "${RANKWISE_PLUGINS}")
string(TOLOWER "${rankwise_wanted}" rankwise_wanted)

if(rankwise_wanted STREQUAL "auto")
  foreach(backend IN LISTS rankwise_backends)
    add_subdirectory(backends/${backend})
  endforeach()
elseif(NOT rankwise_wanted STREQUAL "none")
  list(REMOVE_DUPLICATES rankwise_wanted)
  foreach(backend IN LISTS rankwise_wanted)
    if(NOT backend IN_LIST rankwise_backends)
      list(JOIN rankwise_backends ", " known)
      message(FATAL_ERROR "RANKWISE_PLUGINS names \"${backend}\"; give auto, none, or some of ${known}")
    endif()
    add_subdirectory(backends/${backend})
    if(NOT TARGET rankwise-${backend})
      message(FATAL_ERROR "RANKWISE_PLUGINS asks for ${backend}, whose library was not found; "
        "docs/install.md says what to install")
    endif()
  endforeach()
endif()
