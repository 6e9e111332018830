// When the C allocator gives memory back to the system.
#include "module.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace mrgraph {

MRGRAPH_SUBMODULE(heap, module) {
#ifdef __GLIBC__
    // By default glibc hands each batch's memory back to the system, and faults it in again.
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    module.def("trim", [] { malloc_trim(0); });
#else
    module.def("trim", [] {});
#endif
}

}  // namespace mrgraph
