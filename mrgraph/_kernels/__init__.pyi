"""The C++ kernels, which release the GIL during long calls on native (non-list) inputs."""
