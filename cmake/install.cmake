# Installs the program and its manual.

include(GNUInstallDirs)

# Libraries from modules or conda are found where the build found them.
set_target_properties(infer_dist PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS infer_dist)
# Side by side as in the repository, so that the links between them hold.
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples slurm TYPE DOC PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)
