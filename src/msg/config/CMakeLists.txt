target_sources(msgr_objects PRIVATE IniFile.cc Names.cc Sources.cc)
