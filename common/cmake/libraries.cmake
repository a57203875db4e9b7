# The libraries that mlstack links, each group as a target mlstack::NAME. A native build links the
# distro's shared libraries. A release links all but glibc and libsystemd statically. Both compile
# the same objects.

# Declares mlstack::NAME. MODULES are its pkg-config names, and RELEASE the static libraries that a
# release links in their place.
function(mlstack_libraries name)
  cmake_parse_arguments(arg "" "" "MODULES;RELEASE" ${ARGN})
  pkg_check_modules(${name} REQUIRED ${arg_MODULES})
  add_library(mlstack::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(mlstack::${name} INTERFACE ${${name}_INCLUDE_DIRS})
  target_compile_options(mlstack::${name} INTERFACE ${${name}_CFLAGS_OTHER})
  if(NOT MLSTACK_RELEASE_LIBRARIES)
    target_link_libraries(mlstack::${name} INTERFACE ${${name}_LINK_LIBRARIES})
    return()
  endif()
  foreach(library IN LISTS arg_RELEASE)
    unset(path)
    find_library(path lib${library}.a HINTS ${MLSTACK_RELEASE_LIBRARIES}/lib REQUIRED NO_CACHE)
    target_link_libraries(mlstack::${name} INTERFACE ${path})
    set_property(GLOBAL APPEND PROPERTY MLSTACK_ARCHIVES ${path})
  endforeach()
  target_link_libraries(mlstack::${name} INTERFACE -l:libdl.so)
endfunction()

mlstack_libraries(base MODULES libcrypto libcurl libsystemd sdbus-c++ sqlite3 tomlplusplus
                       RELEASE curl ssl crypto z sdbus-c++ sqlite3 tomlplusplus)
mlstack_libraries(metrics MODULES prometheus-cpp-core RELEASE prometheus-cpp-core)
mlstack_libraries(wheels MODULES libisal libssl libzip RELEASE isal zip z ssl crypto)
mlstack_libraries(http_server MODULES libmicrohttpd RELEASE microhttpd)
mlstack_libraries(curses MODULES ncursesw RELEASE ncursesw tinfo)

# mlstack::rpc is gRPC, Protocol Buffers, Abseil and RE2. Loading them as 57 shared libraries takes
# five times as long as a whole `mlstack gpus`, so a native build also links them statically if it
# can.
add_library(mlstack_rpc INTERFACE)
add_library(mlstack::rpc ALIAS mlstack_rpc)
set(rpc_modules protobuf re2 absl_statusor absl_str_format absl_time)
set(rpc_archives)
set(MLSTACK_CLIENT_LIBRARY_SUFFIX .so)
if(MLSTACK_STATIC_GRPC)
  # pkg-config leaves out some of the archives. Those named below complete the list for gRPC 1.51,
  # which Debian 12 and 13 have, and not for later versions.
  pkg_check_modules(STATIC_RPC QUIET grpc++_unsecure<1.52 ${rpc_modules})
endif()
if(MLSTACK_STATIC_GRPC AND STATIC_RPC_FOUND)
  set(names grpc++_reflection ${STATIC_RPC_STATIC_LIBRARIES} upb address_sorting cares z)
  list(FILTER names EXCLUDE REGEX "^(atomic|rt|pthread|m|dl)$")
  list(REMOVE_DUPLICATES names)
  foreach(name IN LISTS names)
    find_library(ARCHIVE_${name} lib${name}.a)
    mark_as_advanced(ARCHIVE_${name})
    list(APPEND rpc_archives ${ARCHIVE_${name}})
  endforeach()
endif()
if(rpc_archives AND NOT rpc_archives MATCHES NOTFOUND)
  list(JOIN rpc_archives "," group)
  target_link_libraries(mlstack_rpc INTERFACE "$<LINK_GROUP:RESCAN,${group}>" Threads::Threads)
  set_property(GLOBAL APPEND PROPERTY MLSTACK_ARCHIVES ${rpc_archives})
  # With the client's few other libraries static too, a copy of it works on another machine.
  set(MLSTACK_CLIENT_LINK_OPTIONS -static-libstdc++ -static-libgcc)
  set(MLSTACK_CLIENT_LIBRARY_SUFFIX .a)
elseif(MLSTACK_RELEASE_LIBRARIES)
  message(FATAL_ERROR "A release needs MLSTACK_STATIC_GRPC, and the static libraries of gRPC")
else()
  # The shared reflection library loads grpc++. With grpc++_unsecure beside it, a program would have
  # two copies of gRPC, and abort as it starts.
  message(STATUS "Linking gRPC as shared libraries")
  pkg_check_modules(SHARED_RPC REQUIRED grpc++ ${rpc_modules})
  target_link_libraries(mlstack_rpc INTERFACE grpc++_reflection ${SHARED_RPC_LINK_LIBRARIES}
                                              Threads::Threads)
endif()

# A release is compiled with this machine's headers and linked against an older glibc, so that a
# call of a newer function fails here and not on a user's machine. The stand-ins of the tests
# interpose on this machine's glibc, so only targets that link mlstack::system get the older one.
add_library(mlstack_system INTERFACE)
add_library(mlstack::system ALIAS mlstack_system)
target_link_libraries(mlstack_rpc INTERFACE mlstack::system)
if(MLSTACK_RELEASE_LIBRARIES)
  set(old ${MLSTACK_RELEASE_LIBRARIES}/old)
  set(old_libraries ${old}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  add_library(newer_glibc OBJECT ${PROJECT_SOURCE_DIR}/policy/packaging/release/newer_glibc.cc)
  target_link_options(mlstack_system INTERFACE --sysroot=${old} -B${old_libraries}
                      -L${old_libraries} -static-libstdc++ -static-libgcc -pthread)
  target_link_libraries(mlstack_system INTERFACE $<TARGET_OBJECTS:newer_glibc>)
  # What the old libsystemd itself loads is not here, and is not mlstack's concern.
  target_link_options(mlstack::base INTERFACE LINKER:--allow-shlib-undefined)
  target_link_libraries(mlstack::base INTERFACE -l:libsystemd.so.0)
endif()
