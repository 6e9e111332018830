#include "module.hpp"

#include <utility>
#include <vector>

namespace mrgraph {

static auto& submodules() {
    static std::vector<std::pair<const char*, void (*)(nb::module_&)>> registered;
    return registered;
}

Submodule::Submodule(const char* name, void (*define)(nb::module_&)) {
    submodules().emplace_back(name, define);
}

}  // namespace mrgraph

NB_MODULE(_kernels, module) {
    // A failed job exits with kernel objects still held by its traceback.
    nanobind::set_leak_warnings(false);
    for (auto [name, define] : mrgraph::submodules()) {
        auto submodule = module.def_submodule(name);
        define(submodule);
    }
}
