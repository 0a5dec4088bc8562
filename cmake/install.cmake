# Installs the program and its manual.

include(GNUInstallDirs)

# The RPATH lets the installed program find libraries from cluster modules or conda where the build found them.
set_target_properties(infer_dist PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS infer_dist)
# The documents keep the repository's layout, so that the links between them work.
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples slurm TYPE DOC PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)
