// Estimates the memory that Python objects take, quickly enough to do so for every record.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "module.hpp"

namespace mrgraph {

// Adds up the sizes of objects and their members. The work for one object is bounded, because large
// containers are sampled. A container that several objects share is usually counted only once.
class SizeCounter {
public:
    // `method_of(type)` returns the `Method` for a type other than the common built-in ones.
    explicit SizeCounter(nb::object method_of) : method_of_(std::move(method_of)) {}

    // A container with up to `effort` members is measured in full.
    size_t measure(PyObject* value, size_t effort = 1024) {
        if (Py_TYPE(value) != plain_class_) {
            if (size_t bytes = scalar_size(value)) return bytes;
            if (size_t bytes = flat_tuple_size(value)) return bytes;
        }
        return measure_graph(value, effort);
    }

    // Whether any of the containers so far is also referred to from elsewhere.
    bool has_met_shared() const { return has_met_shared_; }

private:
    // `mrgraph/data/sizes.py` describes these.
    enum class Method { ignore, members, numpy, nbytes, size_of };

    // An object that is still to be measured, and that stands for `weight` objects like it.
    struct Pending {
        nb::object value;
        double weight;
        size_t effort;
    };

    // The leading fields of an array and of a dtype, which are the same in NumPy 1 and 2.
    struct NumpyType {
        PyObject_HEAD
        PyTypeObject* scalar_type;
        char kind;
    };
    struct NumpyArray {
        PyObject_HEAD
        char* data;
        int dimension_count;
        Py_ssize_t *shape, *strides;
        PyObject* base;
        NumpyType* dtype;
    };

    static constexpr size_t min_sample = 16, max_containers = 4096, small_object = 64;

    // Returns 0 unless the value is a number, a string, bytes or None.
    NB_INLINE static size_t scalar_size(PyObject* value) {
        PyTypeObject* type = Py_TYPE(value);
        if (type == &PyUnicode_Type) return 56 + PyUnicode_GET_LENGTH(value) * PyUnicode_KIND(value);
#if PY_VERSION_HEX < 0x030C0000
        if (type == &PyLong_Type) return 24 + 4 * std::abs(Py_SIZE(value));
#else
        if (type == &PyLong_Type) {
            auto tag = reinterpret_cast<PyLongObject*>(value)->long_value.lv_tag;
            return 24 + 4 * (tag >> _PyLong_NON_SIZE_BITS);
        }
#endif
        if (type == &PyFloat_Type) return 24;
        if (type == &PyBytes_Type) return 33 + PyBytes_GET_SIZE(value);
        return value == Py_None || type == &PyBool_Type;
    }

    // Returns 0 unless the value is a short tuple or list of scalars.
    static size_t flat_tuple_size(PyObject* value) {
        if (!PyTuple_CheckExact(value) && !PyList_CheckExact(value)) return 0;
        size_t count = Py_SIZE(value), total = 48 + 8 * count;
        if (count > min_sample) return 0;
        PyObject** items = PySequence_Fast_ITEMS(value);
        for (size_t position = 0; position < count; ++position) {
            size_t bytes = scalar_size(items[position]);
            if (!bytes) return 0;
            total += bytes;
        }
        return total;
    }

    // Visits breadth first, so that a long chain of references cannot hide a large neighbor.
    NB_NOINLINE size_t measure_graph(PyObject* root, size_t effort) {
        struct Clear {
            std::vector<Pending>& pending;
            ~Clear() { pending.clear(); }
        } clear{pending_};
        if (is_repeated(root)) return 0;
        weight_ = 1, effort_ = effort;
        size_t total = Py_TYPE(root) == plain_class_ ? instance_size(root) : expand(root);
        for (size_t next = 0; next < pending_.size(); ++next) {
            double weight = weight_ = pending_[next].weight;
            effort_ = pending_[next].effort;
            total += size_t(weight * expand(pending_[next].value.ptr()));
        }
        return total;
    }

    // The table forgets an object when another takes its slot, which only overstates a size.
    bool is_repeated(PyObject* value) {
        if (Py_REFCNT(value) == 1) return false;
        has_met_shared_ = true;
        PyObject*& slot = seen_[(uintptr_t(value) * 0x9E3779B97F4A7C15) >> 55];
        return std::exchange(slot, value) == value;
    }

    // Returns the size of a scalar. Any other member is left for later. This runs no Python code.
    NB_INLINE size_t member_size(PyObject* member) {
        if (size_t bytes = scalar_size(member)) return bytes;
        return PyType_Check(member) ? 0 : container_size(member);
    }

    NB_NOINLINE size_t container_size(PyObject* member) {
        if (is_repeated(member)) return 0;
        if (size_t bytes = flat_tuple_size(member)) return bytes;
        if (pending_.size() == max_containers) return small_object;
        pending_.push_back({nb::borrow(member), weight_, effort_});
        return 0;
    }

    // Returns how many of `count` members to measure, and shares the effort among them.
    size_t start_sample(size_t count) {
        if (count <= min_sample) return count;
        size_t sampled = std::min(count, std::max(effort_, min_sample));
        weight_ *= double(count) / sampled;
        effort_ /= sampled;
        return sampled;
    }

    size_t items_size(PyObject** items, size_t count) {
        size_t sampled = start_sample(count), total = 0;
        if (sampled == count) {
            for (size_t row = 0; row < count; ++row) total += member_size(items[row]);
            return total;
        }
        // Steps of the golden ratio cover the items evenly, and fall in with no period in them.
        for (uint32_t fraction = 0, left = sampled; left--; fraction += 0x9E3779B9)
            total += member_size(items[uint64_t(fraction) * count >> 32]);
        return total * (double(count) / sampled);
    }

    // Measures the first `limit` members that the garbage collector would visit.
    NB_INLINE size_t traversed_size(PyObject* value, size_t limit) {
        struct Visit {
            SizeCounter& counter;
            size_t left, total;
        } visit{*this, limit, 0};
        auto add = [](PyObject* member, void* state) noexcept {
            auto& visit = *static_cast<Visit*>(state);
            visit.total += visit.counter.member_size(member);
            return int(--visit.left == 0);
        };
        if (limit && PyObject_IS_GC(value)) Py_TYPE(value)->tp_traverse(value, add, &visit);
        return visit.total;
    }

    size_t dict_size(PyObject* dict) {
        size_t count = PyDict_GET_SIZE(dict), total = 0;
        // The collector skips keys that are strings, which in a small dict are shared field names.
        if (count <= min_sample) return 184 + 24 * count + traversed_size(dict, 2 * count);
        size_t sampled = start_sample(count);
        PyObject *key, *value;
        Py_ssize_t position = 0;
        for (size_t left = sampled; left-- && PyDict_Next(dict, &position, &key, &value);)
            total += member_size(key) + member_size(value);
        return 48 * count + total * (double(count) / sampled);
    }

    size_t numpy_size(PyObject* value) {
        auto* array = reinterpret_cast<NumpyArray*>(value);
        size_t bytes = to_size(PyObject_GetAttr(value, nbytes_name_.ptr()));
        // A small view can be all that keeps a large array alive.
        if (array->base && Py_REFCNT(array->base) == 1)
            return 128 + std::max(bytes, measure_base(array->base));
        Py_buffer view;
        if (array->dtype->kind != 'O') return 128 + bytes;
        if (PyObject_GetBuffer(value, &view, PyBUF_ANY_CONTIGUOUS) == 0) {
            auto** items = static_cast<PyObject**>(view.buf);
            size_t count = view.len / sizeof *items;
            if (std::find(items, items + std::min(count, size_t(1)), nullptr) != items)
                bytes += items_size(items, count);
            PyBuffer_Release(&view);
        }
        PyErr_Clear();
        return 128 + bytes;
    }

    size_t measure_base(PyObject* base) {
        nb::object owner = nb::borrow(base);
        size_t bytes = scalar_size(base);
        return bytes ? bytes : method(Py_TYPE(base)) == Method::numpy ? expand(base) : 0;
    }

    size_t instance_size(PyObject* value) {
        return Py_TYPE(value)->tp_basicsize + 32 + traversed_size(value, max_containers);
    }

    // Returns the size of an object and of its scalar members, and leaves the others for later.
    NB_NOINLINE size_t expand(PyObject* value) {
        PyTypeObject* type = Py_TYPE(value);
        if (PyTuple_Check(value) || PyList_Check(value))
            return 48 + 8 * Py_SIZE(value) + items_size(PySequence_Fast_ITEMS(value), Py_SIZE(value));
        if (PyDict_Check(value)) return dict_size(value);
        if (PyFunction_Check(value) && PyFunction_GET_CLOSURE(value))
            return small_object + member_size(PyFunction_GET_CLOSURE(value));
        switch (method(type)) {
            case Method::ignore:
                return 0;
            case Method::members:
                plain_class_ = type;
                return instance_size(value);
            case Method::numpy:
                return numpy_size(value);
            case Method::nbytes:
                return 128 + to_size(PyObject_GetAttr(value, nbytes_name_.ptr()));
            case Method::size_of:
                break;
        }
        size_t bytes = to_size(PyObject_CallMethodNoArgs(value, sizeof_name_.ptr()));
        if (!PyObject_IS_GC(value)) return bytes;
        size_t count = type->tp_as_sequence ? to_size(PyLong_FromSsize_t(PyObject_Size(value))) : 0;
        if (count <= min_sample) return bytes + traversed_size(value, 2 * min_sample);
        size_t sampled = start_sample(count);
        return bytes + traversed_size(value, sampled) * (double(count) / sampled);
    }

    // An object that cannot tell its size counts as empty. An interrupt is passed on.
    static size_t to_size(PyObject* new_reference) {
        nb::object number = nb::steal(new_reference);
        Py_ssize_t size = number && !PyErr_Occurred() ? PyNumber_AsSsize_t(number.ptr(), nullptr) : 0;
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
        PyErr_Clear();
        return std::clamp<Py_ssize_t>(size, 0, Py_ssize_t(1) << 40);
    }

    Method method(PyTypeObject* type) {
        nb::handle wanted(reinterpret_cast<PyObject*>(type));
        for (auto& [known, method] : methods_)
            if (known.is(wanted)) return method;
        auto method = Method(nb::cast<int>(method_of_(wanted)));
        if (methods_.size() == small_object) methods_.clear();
        methods_.emplace_back(nb::borrow(wanted), method);
        return method;
    }

    nb::object method_of_;
    nb::object nbytes_name_ = checked(PyUnicode_InternFromString("nbytes"));
    nb::object sizeof_name_ = checked(PyUnicode_InternFromString("__sizeof__"));
    std::vector<std::pair<nb::object, Method>> methods_;
    // The latest class whose method was `members`. The next record is likely to have it too.
    PyTypeObject* plain_class_ = nullptr;
    std::vector<Pending> pending_;
    std::array<PyObject*, 512> seen_{};
    bool has_met_shared_ = false;
    // These apply to the members of the object that is being expanded.
    double weight_ = 1;
    size_t effort_ = 0;
};

}  // namespace mrgraph
