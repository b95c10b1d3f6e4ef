# How a wheel differs from an install. Its prefix is the package, site-packages/rankwise.

# A wheel holds no links, and a process that loaded two copies of a library would have two cores.
foreach(library rankwise rankwise_sim)
  get_target_property(soversion ${library} SOVERSION)
  set_target_properties(${library} PROPERTIES VERSION ${soversion})
  set(linker_script "${PROJECT_BINARY_DIR}/package/lib${library}.so")
  file(WRITE "${linker_script}" "INPUT(lib${library}.so.${soversion})\n")
  install(FILES "${linker_script}" TYPE LIB)
endforeach()

# PyTorch's own NCCL and CUDA runtime come first: a process gets only the first that it loads, and
# PyTorch needs those. The runtime lies in cuda_runtime up to CUDA 12.
if(TARGET rankwise-nccl)
  foreach(folder nccl cu13 cuda_runtime)
    set_property(TARGET rankwise-nccl APPEND PROPERTY INSTALL_RPATH
      "$ORIGIN/../../../nvidia/${folder}/lib")
  endforeach()
endif()

# These come along, so that the wheel runs on a machine that could not have built it.
foreach(library Boost::context fmt::fmt)
  if(TARGET ${library})
    get_target_property(file ${library} LOCATION)
    if(file MATCHES "\\.so")
      execute_process(COMMAND "${CMAKE_READELF}" --dynamic "${file}" OUTPUT_VARIABLE section
        COMMAND_ERROR_IS_FATAL ANY)
      string(REGEX MATCH "\\(SONAME\\)[^[]*\\[([^]]+)\\]" soname "${section}")
      file(REAL_PATH "${file}" file)
      install(FILES "${file}" TYPE LIB RENAME "${CMAKE_MATCH_1}")
    endif()
  endif()
endforeach()
