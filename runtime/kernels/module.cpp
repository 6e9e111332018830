// The extension's entry point, which defines every submodule that a kernel file has registered.
#include "module.hpp"

#include <utility>
#include <vector>

namespace mrgraph {

// The list is written only while the library loads.
static auto& submodules() {
    static std::vector<std::pair<const char*, void (*)(nb::module_&)>> registered;
    return registered;
}

Submodule::Submodule(const char* name, void (*define)(nb::module_&)) {
    submodules().emplace_back(name, define);
}

}  // namespace mrgraph

NB_MODULE(_kernels, module) {
    // A failed job exits while its traceback still holds kernel objects, which is not a leak.
    nanobind::set_leak_warnings(false);
    for (auto [name, define] : mrgraph::submodules()) {
        auto submodule = module.def_submodule(name);
        define(submodule);
    }
}
