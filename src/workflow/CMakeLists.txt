# What the private headers declare is in the inline namespace `loader`, since other parts have a Span, a
# Report and a Record of their own.
packrun_part(workflow USES base LIBRARIES tomlplusplus::tomlplusplus HDF5::HDF5)
