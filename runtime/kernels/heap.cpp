// Controls when the C allocator returns memory to the operating system. Both functions affect the
// whole process, so loading the module calls neither. They do nothing without glibc.
#include "module.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace mrgraph {
namespace {

// By default, glibc returns each batch's memory to the system, and the next batch faults it in
// again. These thresholds keep that memory in the heap.
void tune() {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif
}

void trim() {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

}  // namespace

MRGRAPH_SUBMODULE(heap, module) {
    module.def("tune", tune);
    module.def("trim", trim);
}

}  // namespace mrgraph
