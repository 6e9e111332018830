#include "module.hpp"

#include <utility>
#include <vector>
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace mrgraph {

static auto& submodules() {
    static std::vector<std::pair<const char*, void (*)(nb::module_&)>> registered;
    return registered;
}

Submodule::Submodule(const char* name, void (*define)(nb::module_&)) {
    submodules().emplace_back(name, define);
}

}  // namespace mrgraph

NB_MODULE(_mrgraph_kernels, module) {
    // A failed job exits with kernel objects still held by its traceback.
    nanobind::set_leak_warnings(false);
#ifdef __GLIBC__
    // By default glibc hands each batch's memory back to the system, and faults it in again.
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif
    for (auto [name, define] : mrgraph::submodules()) {
        auto submodule = module.def_submodule(name);
        define(submodule);
    }
}
