# Everything that packrun needs to build, with no root. docs/install.md has the steps.
name: packrun
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.21
  - ninja
  - openmpi >=5
  - hdf5 >=2 nompi*
  - fmt
  - cli11
  - tomlplusplus
  - nlohmann_json
  - xxhash
  - cpp-httplib
  - libhwloc
  # Only for the tests.
  - catch2 >=3
