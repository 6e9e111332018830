// Measures Python objects, and fills batches with a function's results up to a size in bytes.
#include <time.h>

#include "object_sizes.hpp"
#include "record_note.hpp"

namespace mrgraph {
namespace {

size_t object_size(nb::handle value, size_t effort, nb::object method_of) {
    // The caller's references would make the value itself look shared, which does no harm.
    return SizeCounter(method_of).measure(value.ptr(), effort);
}

size_t list_size(const nb::list& values, nb::object method_of) {
    SizeCounter counter(method_of);
    size_t total = 0;
    for (size_t row = 0; row < values.size(); ++row) {
        PyObject* value = PyList_GET_ITEM(values.ptr(), row);
        total += 8 + counter.measure(value);
    }
    return total;
}

// `append` and `Caller` skip a layer of the C API, which saves about as much as measuring costs.
inline void append(const nb::list& list, PyObject* value) {
    Py_ssize_t size = PyList_GET_SIZE(list.ptr());
    if (size < reinterpret_cast<PyListObject*>(list.ptr())->allocated) {
        PyList_SET_ITEM(list.ptr(), size, Py_NewRef(value));
        Py_SET_SIZE(list.ptr(), size + 1);
    } else if (PyList_Append(list.ptr(), value)) {
        throw nb::python_error();
    }
}

struct Caller {
    PyObject* fn;
    vectorcallfunc call = PyFunction_Check(fn) ? PyVectorcall_Function(fn) : PyObject_Vectorcall;

    PyObject* unchecked(PyObject* record) const { return call(fn, &record, 1, nullptr); }
    nb::object operator()(PyObject* record) const { return checked_for(record, unchecked(record)); }
};

// Returns a new reference, or null with an error set.
PyObject* call_with_fields(PyObject* fn, PyObject* record) {
    if (PyTuple_CheckExact(record))
        return PyObject_Vectorcall(fn, PySequence_Fast_ITEMS(record), PyTuple_GET_SIZE(record),
                                   nullptr);
    if (!Py_TYPE(record)->tp_iter && !PySequence_Check(record))
        return PyErr_Format(PyExc_TypeError, "argument after * must be an iterable, not %.80s",
                            Py_TYPE(record)->tp_name);
    nb::object fields = nb::steal(PySequence_Tuple(record));
    return fields ? call_with_fields(fn, fields.ptr()) : nullptr;
}

// This clock is the cheapest to read, and advances in steps of a few milliseconds.
int64_t coarse_nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * int64_t(1'000'000'000) + now.tv_nsec;
}

// Adds records to the lists of one batch, and stops as soon as they reach a size or an age.
class BatchFiller {
public:
    BatchFiller(size_t max_bytes, double max_seconds, nb::object method_of)
        : counter_(method_of),
          room_(std::max<size_t>(max_bytes, 1)),
          deadline_(coarse_nanoseconds() + int64_t(max_seconds * 1e9)) {}

    bool is_full() const { return room_ <= 0; }

    size_t map(nb::handle fn, const nb::list& records, size_t start, size_t stop, nb::list output) {
        return for_each(records, start, stop, [&, call = Caller{fn.ptr()}](PyObject* record) {
            return add(output, call(record).ptr());
        });
    }

    size_t try_map(nb::handle fn, nb::handle recover, const nb::list& records, size_t start,
                   size_t stop, nb::list output) {
        return for_each(records, start, stop, [&, call = Caller{fn.ptr()}](PyObject* record) {
            nb::object outcome = nb::steal(call.unchecked(record));
            if (!outcome) {
                if (!PyErr_ExceptionMatches(PyExc_Exception)) throw_for_record(record);
                nb::object error = take_error();
                outcome = checked_for(record, PyObject_CallFunctionObjArgs(recover.ptr(), record,
                                                                           error.ptr(), nullptr));
            }
            return add(output, outcome.ptr());
        });
    }

    // The records are in memory already, so they take no room.
    size_t filter(nb::handle fn, const nb::list& records, size_t start, size_t stop,
                  nb::list output) {
        return for_each(records, start, stop, [&, call = Caller{fn.ptr()}](PyObject* record) {
            int is_kept = PyObject_IsTrue(call(record).ptr());
            if (is_kept < 0) throw_for_record(record);
            if (is_kept) append(output, record);
            return size_t(0);
        });
    }

    size_t starmap(nb::handle fn, const nb::list& records, size_t start, size_t stop,
                   nb::list output) {
        return for_each(records, start, stop, [&](PyObject* record) {
            return add(output, checked_for(record, call_with_fields(fn.ptr(), record)).ptr());
        });
    }

    // Each pair is freed at once, so the next one reuses its memory while that is still in cache.
    size_t map_to_pairs(nb::handle fn, const nb::list& records, size_t start, size_t stop,
                        nb::list keys, nb::list values) {
        return for_each(records, start, stop, [&, call = Caller{fn.ptr()}](PyObject* record) {
            nb::object pair = call(record);
            check_pair_for(record, pair.ptr());
            PyObject** fields = PySequence_Fast_ITEMS(pair.ptr());
            PyObject *key = fields[0], *value = fields[1];
            size_t bytes = add(keys, key);
            return bytes + add(values, value);
        });
    }

    size_t take(nb::iterator records, size_t count, size_t stride, nb::list output) {
        auto guard = mutex_.lock();
        size_t taken = 0;
        for (size_t skip = 0; taken < count && !is_full(); ++taken) {
            nb::object record = nb::steal(PyIter_Next(records.ptr()));
            if (!record) {
                if (PyErr_Occurred()) throw nb::python_error();
                break;
            }
            if (skip--) {
                append(output, record.ptr());
            } else {
                spend(stride * add(output, record.ptr()));
                skip = stride - 1;
            }
            if (stride == 1) check_age();
        }
        return taken;
    }

private:
    size_t add(const nb::list& output, PyObject* record) {
        size_t bytes = 8 + counter_.measure(record);
        append(output, record);
        return bytes;
    }

    // The first record is free if it refers to shared objects. They may be large and belong to
    // every record, and would then leave each record in a batch of its own.
    void spend(size_t bytes) {
        if (!std::exchange(is_empty_, false) || !counter_.has_met_shared()) room_ -= bytes;
    }

    // Reading the clock for every record would slow the cheapest functions by a tenth. A short
    // batch, where each slow record matters most, can afford it.
    void check_age() {
        if (--records_until_check_) return;
        records_until_check_ = ++checks_ < 128 ? 1 : 8;
        if (coarse_nanoseconds() >= deadline_) room_ = 0;
    }

    template <class Add>
    size_t for_each(const nb::list& records, size_t row, size_t stop, Add add_result) {
        auto guard = mutex_.lock();
        for (; row < stop && row < records.size() && !is_full(); ++row) {
            spend(add_result(PyList_GET_ITEM(records.ptr(), row)));
            check_age();
        }
        return row;
    }

    SizeCounter counter_;
    int64_t room_, deadline_;
    size_t records_until_check_ = 1, checks_ = 0;
    bool is_empty_ = true;
    ObjectMutex mutex_;
};

}  // namespace

MRGRAPH_SUBMODULE(sizes, module) {
    module.def("object_size", object_size, nb::arg().none(), nb::arg(), nb::arg());
    module.def("list_size", list_size);
    nb::class_<BatchFiller>(module, "BatchFiller")
        .def(nb::init<size_t, double, nb::object>())
        .def_prop_ro("is_full", &BatchFiller::is_full)
        .def("map", &BatchFiller::map)
        .def("try_map", &BatchFiller::try_map)
        .def("filter", &BatchFiller::filter)
        .def("starmap", &BatchFiller::starmap)
        .def("map_to_pairs", &BatchFiller::map_to_pairs)
        .def("take", &BatchFiller::take);
}

}  // namespace mrgraph
