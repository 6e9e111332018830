// Helpers that all kernels share: submodule registration, NumPy array types and GIL handling.
//
// Each kernel file registers one submodule of the extension. Kernels take and return NumPy arrays.
// Several threads may call kernels at once: there is no mutable global state, and each mutable
// object has a mutex. As in NumPy, an array must not be written while another thread's call uses
// it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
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

// Compiles a function for baseline x86-64 and for x86-64-v3, which has much faster shifts and bit
// counts. The loader picks the version that the CPU supports.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define MRGRAPH_MULTIVERSION __attribute__((flatten, target_clones("default", "arch=x86-64-v3")))
#else
#define MRGRAPH_MULTIVERSION
#endif

// A row number or a group number. `no_row` means that there is no such row or group.
using Row = uint32_t;
constexpr Row no_row = UINT32_MAX;

template <class T>
using In = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using InOut = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using Out = nb::ndarray<nb::numpy, T, nb::ndim<1>>;

// Uninitialised memory for a result. Unlike an array, it can be allocated without the GIL.
template <class T>
class Buffer {
public:
    // The extra byte keeps malloc from returning null for an empty buffer.
    T* allocate(size_t count) {
        memory_.reset(static_cast<T*>(std::malloc(count * sizeof(T) + 1)));
        if (!memory_) throw std::bad_alloc();
        return memory_.get();
    }

    // Hands the memory to Python as an array of the first `count` values. This needs the GIL.
    Out<T> into_array(size_t count) {
        nb::capsule owner(memory_.get(), [](void* memory) noexcept { std::free(memory); });
        return Out<T>(memory_.release(), {count}, owner);
    }

private:
    struct Free {
        void operator()(T* memory) const { std::free(memory); }
    };

    std::unique_ptr<T, Free> memory_;
};

// Allocates an uninitialised array that Python will own. This needs the GIL.
template <class T>
Out<T> allocate(size_t count) {
    Buffer<T> buffer;
    buffer.allocate(count);
    return buffer.into_array(count);
}

// Returns a view of the first `count` values of an array. The view keeps the array alive.
template <class T>
Out<T> array_prefix(Out<T>& array, size_t count) {
    return Out<T>(array.data(), {count}, array.cast());
}

// Prefetches into the L2 cache, which can have many more misses outstanding than the L1 cache.
inline void prefetch_l2(const void* address) { __builtin_prefetch(address, 0, 2); }

// Takes ownership of a new reference from the Python C API, or throws the error that the call set.
inline nb::object checked(PyObject* result) {
    if (!result) throw nb::python_error();
    return nb::steal(result);
}

// Throws a TypeError unless a record is a (key, value) pair.
inline void check_pair(PyObject* pair) {
    if ((PyTuple_Check(pair) || PyList_Check(pair)) && Py_SIZE(pair) == 2) return;
    PyErr_Format(PyExc_TypeError, "expected (key, value) pairs, but a record is %.80R", pair);
    throw nb::python_error();
}

// Rough running times in nanoseconds. They only decide whether a call releases the GIL.
namespace cost {
// Bytes that are copied, or scanned with SIMD instructions.
constexpr size_t scan(size_t bytes) { return bytes / 8; }
// Bytes of text that are split into words, parsed or escaped.
constexpr size_t parse(size_t bytes) { return bytes; }
// Values that each take a few instructions, such as an addition or a gather.
constexpr size_t simple(size_t values) { return 2 * values; }
// Values that are each hashed, encoded, sorted, searched for or formatted.
constexpr size_t heavy(size_t values) { return 8 * values; }
}  // namespace cost

// Releases the GIL until the end of the scope, if the estimated running time is long enough. Short
// calls keep the GIL, because taking it back from a busy thread costs a switch interval (5 ms).
//
// Code in the scope must not call the Python C API, or create, copy or destroy a nanobind object or
// array. So declare those first: they then outlive the scope, and keep the inputs alive. It may
// call an array's `data()` and `size()`. It may also throw `nb::value_error` and the like, which
// are plain C++ exceptions until nanobind translates them.
class GilRelease {
public:
    static constexpr size_t threshold = 250'000;

    explicit GilRelease(size_t nanoseconds)
        : thread_(nanoseconds >= threshold ? PyEval_SaveThread() : nullptr) {}
    GilRelease(const GilRelease&) = delete;
    GilRelease& operator=(const GilRelease&) = delete;

    ~GilRelease() {
        if (thread_) reacquire(thread_);
    }

private:
    // Before 3.14, CPython calls pthread_exit on a daemon thread that asks for the GIL during
    // shutdown. Unwinding through a destructor would abort the process, so the thread blocks
    // forever instead, as it does from 3.14 on.
    __attribute__((noinline)) static void reacquire(PyThreadState* thread) noexcept {
        try {
            PyEval_RestoreThread(thread);
        } catch (...) {
            for (;;) pause();
        }
    }

    PyThreadState* thread_;
};

// Serialises the calls on one mutable object, which the GIL cannot do once a call releases it.
// The mutex is recursive because a Python callback may use the object again.
class ObjectMutex {
public:
    // The caller holds the GIL. It waits without the GIL, which the mutex's owner needs to finish.
    [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() const {
        std::unique_lock guard(mutex_, std::try_to_lock);
        if (!guard) {
            GilRelease released(GilRelease::threshold);
            guard.lock();
        }
        return guard;
    }

private:
    mutable std::recursive_mutex mutex_;
};

}  // namespace mrgraph
