configure_file(mlstackd.service.in mlstackd.service @ONLY)
# systemd looks in lib/, never in lib64/ or a multiarch folder.
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mlstackd.service mlstackd.socket
        DESTINATION lib/systemd/system)
install(FILES mlstack.sysusers DESTINATION lib/sysusers.d RENAME mlstack.conf)
install(FILES mlstack.tmpfiles DESTINATION lib/tmpfiles.d RENAME mlstack.conf)
