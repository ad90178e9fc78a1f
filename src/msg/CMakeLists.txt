# The library's objects, before a verbs library is chosen: the product links libibverbs, and some
# tests link the stand-in.
add_library(msgr_objects OBJECT
  Address.cc
  Buffer.cc
  Encoding.cc
  Entity.cc
  Error.cc
  Log.cc
  Message.cc
  RemoteKey.cc
  Stats.cc
  TypedMessage.cc
  config/AuthOptions.cc
  config/Config.cc
  config/MessengerOptions.cc
  config/RdmaOptions.cc
  config/Values.cc
  os/ExitHalt.cc
  os/LineWriter.cc
  os/OpenSslUse.cc)
target_compile_features(msgr_objects PUBLIC cxx_std_20)
target_include_directories(msgr_objects PUBLIC ${PROJECT_SOURCE_DIR}/src)
set_target_properties(msgr_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

# Or no exported function could be inlined within the library.
target_compile_options(msgr_objects PRIVATE -fno-semantic-interposition)

set(MSGR_DEPENDENCIES fmt::fmt OpenSSL::SSL OpenSSL::Crypto PkgConfig::ISAL Threads::Threads)
target_link_libraries(msgr_objects PUBLIC ${MSGR_DEPENDENCIES} Boost::headers)

add_subdirectory(async)
add_subdirectory(async/posix)
add_subdirectory(auth)
add_subdirectory(config)
add_subdirectory(stats)
if(WITH_RDMA)
  target_link_libraries(msgr_objects PRIVATE RDMA::headers)
  add_subdirectory(async/rdma)
else()
  target_sources(msgr_objects PRIVATE DevicesWithoutRdma.cc)
endif()

add_library(msgr $<TARGET_OBJECTS:msgr_objects>)
add_library(msgr::msgr ALIAS msgr)
target_compile_features(msgr PUBLIC cxx_std_20)
target_include_directories(msgr PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(msgr PRIVATE ${MSGR_DEPENDENCIES})
if(WITH_RDMA)
  target_link_libraries(msgr PRIVATE RDMA::verbs RDMA::cm)
endif()
