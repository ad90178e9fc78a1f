target_sources(msgr_objects PRIVATE BlockCache.cc Housekeeping.cc Reserve.cc)
