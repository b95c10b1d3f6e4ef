# What other projects link, and the files by which they find it. The folders install their private
# libraries themselves. Every path in the result is relative, so the tree can be moved.

include(CMakePackageConfigHelpers)

# The programs and shared libraries that `folders` define.
function(rankwise_binaries_in folders result)
  set(binaries "")
  foreach(folder IN LISTS folders)
    get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      get_target_property(type ${target} TYPE)
      if(type MATCHES "EXECUTABLE|SHARED|MODULE")
        list(APPEND binaries ${target})
      endif()
    endforeach()
    get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
    rankwise_binaries_in("${children}" below)
    list(APPEND binaries ${below})
  endforeach()
  set(${result} ${binaries} PARENT_SCOPE)
endfunction()

# Lets the installed `target` find Rankwise's libraries, and others where they were when it was linked.
function(rankwise_set_run_path target)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    file(RELATIVE_PATH way "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  else()
    get_target_property(folder ${target} LIBRARY_OUTPUT_DIRECTORY)
    file(RELATIVE_PATH way "${folder}" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
  endif()
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${way}")
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  # Otherwise some linkers let that path overrule LD_LIBRARY_PATH.
  target_link_options(${target} PRIVATE "LINKER:--enable-new-dtags")
endfunction()

function(rankwise_install_pkg_config name description requires library)
  set(folder "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH way_to_prefix "${folder}" "${CMAKE_INSTALL_PREFIX}")
  string(REGEX REPLACE "/$" "" way_to_prefix "${way_to_prefix}")
  file(RELATIVE_PATH libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  file(RELATIVE_PATH includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(cmake/rankwise.pc.in package/${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/package/${name}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

# Include this after the product's folders, and before those of examples and tests.
get_directory_property(rankwise_folders SUBDIRECTORIES)
rankwise_binaries_in("${rankwise_folders}" rankwise_binaries)
foreach(binary IN LISTS rankwise_binaries)
  rankwise_set_run_path(${binary})
endforeach()

# All that is installed. Nothing links the plugins, so nothing else would build them.
add_custom_target(rankwise_product)
add_dependencies(rankwise_product ${rankwise_binaries})

add_library(rankwise::headers ALIAS rankwise_headers)
add_executable(rankwise::cli ALIAS rankwise_cli)
set_target_properties(rankwise_headers PROPERTIES EXPORT_NAME headers
  INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>")
set_target_properties(rankwise_sim PROPERTIES EXPORT_NAME sim
  INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/simulator/include>")
set_target_properties(rankwise_cli PROPERTIES EXPORT_NAME cli)
# CMake refuses a C++ feature in a folder that has enabled only C.
target_compile_features(rankwise INTERFACE "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>")

set(rankwise_namelinks "")
if(SKBUILD)
  include(cmake/Wheel.cmake)
  set(rankwise_namelinks NAMELINK_SKIP)
endif()

install(TARGETS rankwise rankwise_cli rankwise_headers rankwise_sim EXPORT rankwise
  LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" ${rankwise_namelinks}
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY core/include/ simulator/include/ TYPE INCLUDE)

set(rankwise_cmake_folder "${CMAKE_INSTALL_LIBDIR}/cmake/rankwise")
install(EXPORT rankwise NAMESPACE rankwise:: FILE rankwise-targets.cmake
  DESTINATION "${rankwise_cmake_folder}")
write_basic_package_version_file(package/rankwise-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES cmake/rankwise-config.cmake "${PROJECT_BINARY_DIR}/package/rankwise-config-version.cmake"
  DESTINATION "${rankwise_cmake_folder}")

rankwise_install_pkg_config(rankwise "${PROJECT_DESCRIPTION}" "" rankwise)
rankwise_install_pkg_config(rankwise-sim "Rankwise's simulator, with ranks as fibers"
  "rankwise = ${PROJECT_VERSION}" rankwise_sim)
