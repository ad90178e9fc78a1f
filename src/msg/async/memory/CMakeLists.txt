target_sources(msgr_objects PRIVATE Headroom.cc Pages.cc)
