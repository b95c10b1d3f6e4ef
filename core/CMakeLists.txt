add_library(rankwise_headers INTERFACE)
target_include_directories(rankwise_headers INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

rankwise_internal(rankwise_support
  SOURCES support/failure.cpp support/fork.cpp support/recycling.cpp support/settings.cpp
          support/text.cpp support/vocabulary.cpp
  LINKS fmt::fmt Threads::Threads)

rankwise_internal(rankwise_analysis
  SOURCES analysis/call.cpp analysis/digest.cpp analysis/finding_json.cpp analysis/findings.cpp
          analysis/matching.cpp analysis/wait_graph.cpp
          analysis/crossing.cpp analysis/stalls.cpp
  LINKS rankwise_support nlohmann_json::nlohmann_json)

add_subdirectory(kernels)
add_subdirectory(platform)
add_subdirectory(record)
add_subdirectory(rendezvous)
add_subdirectory(control)
add_subdirectory(launch)
add_subdirectory(watchdog)

add_library(rankwise SHARED
  api/arrays.cpp api/communicators.cpp api/library.cpp api/operations.cpp
  compose/compose.cpp compose/envelope.cpp compose/levels.cpp compose/moves.cpp
  compose/reductions.cpp
  dispatch/array.cpp dispatch/batch.cpp dispatch/collectives.cpp dispatch/comm.cpp
  dispatch/lanes.cpp dispatch/open.cpp dispatch/operation.cpp dispatch/progress.cpp
  dispatch/round.cpp dispatch/signatures.cpp dispatch/transport.cpp dispatch/validate.cpp
  dispatch/recording.cpp dispatch/shrink.cpp dispatch/work.cpp
  helpers/broadcast_new.cpp helpers/fetch_rows.cpp helpers/gathers.cpp helpers/groups.cpp
  helpers/helper.cpp helpers/numbers.cpp
  loader/backend.cpp loader/search.cpp loader/services.cpp
  shared/board.cpp shared/copy.cpp shared/deputy.cpp shared/hosts.cpp shared/neighbourhood.cpp
  shared/pipeline.cpp shared/staging.cpp
  watchdog/hooks.cpp)
add_library(rankwise::rankwise ALIAS rankwise)
rankwise_configure(rankwise)
target_link_libraries(rankwise
  PUBLIC rankwise_headers
  PRIVATE rankwise_analysis rankwise_control rankwise_kernels rankwise_platform rankwise_recorder
          rankwise_rendezvous
          rankwise_watchdog)
target_link_options(rankwise PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# It leaves threads and handlers behind, so it must stay loaded.
target_link_options(rankwise PRIVATE "LINKER:-z,nodelete")
set_source_files_properties(api/library.cpp PROPERTIES
  COMPILE_DEFINITIONS "RANKWISE_VERSION=\"${PROJECT_VERSION}\"")
set_target_properties(rankwise PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
