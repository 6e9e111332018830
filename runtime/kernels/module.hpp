// Each kernel file registers one submodule of _mrgraph_kernels, and trades in NumPy arrays.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <cstdlib>
#include <new>

namespace mrgraph {

namespace nb = nanobind;

struct Submodule {
    Submodule(const char* name, void (*define)(nb::module_&));
};

#define MRGRAPH_SUBMODULE(name, module)                          \
    static void define_##name(nb::module_&);                     \
    static const Submodule register_##name(#name, define_##name); \
    static void define_##name(nb::module_& module)

// Compiles a loop twice, and picks at load time: newer x86 has much faster shifts and bit counts.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define MRGRAPH_HOT __attribute__((flatten, target_clones("default", "arch=x86-64-v3")))
#else
#define MRGRAPH_HOT
#endif

// Row numbers and group numbers. `no_row` stands for none.
using Row = uint32_t;
constexpr Row no_row = UINT32_MAX;

template <class T>
using In = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using InOut = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using Out = nb::ndarray<nb::numpy, T, nb::ndim<1>>;

// An uninitialised array that Python will own.
template <class T>
Out<T> allocate(size_t count) {
    void* memory = std::malloc(count * sizeof(T) + 1);
    if (!memory) throw std::bad_alloc();
    return Out<T>(memory, {count}, nb::capsule(memory, [](void* p) noexcept { std::free(p); }));
}

// The first values of an array, whose memory it keeps alive.
template <class T>
Out<T> front_of(Out<T>& array, size_t count) {
    return Out<T>(array.data(), {count}, array.cast());
}

// Into the second-level cache, which can wait for many more lines at a time than the first.
inline void prefetch_far(const void* address) { __builtin_prefetch(address, 0, 2); }

// Takes over a new reference from the Python C API, or throws the error that it set.
inline nb::object checked(PyObject* result) {
    if (!result) throw nb::python_error();
    return nb::steal(result);
}

}  // namespace mrgraph
