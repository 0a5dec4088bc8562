# Settings for `cpack`, which makes an archive, and also a .deb if Debian's packaging tools are installed.

set(CPACK_GENERATOR TGZ)
find_program(SHLIBDEPS_PROGRAM dpkg-shlibdeps)
if(SHLIBDEPS_PROGRAM)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_FILE_NAME infer_dist-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The infer_dist maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Batch inference of language models, on GPUs or CPUs")
set(CPACK_PACKAGE_DESCRIPTION "Turns a file of prompts into a file of completions, under mpirun or SLURM.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_PACKAGE_NAME infer-dist)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

include(CPack)
