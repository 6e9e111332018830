// Notes on an exception which record a user's function failed on, as `data/record_notes.py` does.
#pragma once

#include "module.hpp"

namespace mrgraph {

// Clears the error that a call has set, and returns it as an exception with its traceback.
inline nb::object take_error() {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return nb::steal(error);
}

// Throws the error that a call has set, with a note of the record.
[[noreturn]] NB_NOINLINE inline void throw_for_record(PyObject* record) {
    nb::object error = take_error();
    nb::object fields = checked(PyObject_GenericGetDict(error.ptr(), nullptr));
    if (PyDict_SetItemString(fields.ptr(), "_mrgraph_record", record) == 0)
        PyErr_Restore(Py_NewRef(Py_TYPE(error.ptr())), Py_NewRef(error.ptr()),
                      PyException_GetTraceback(error.ptr()));
    throw nb::python_error();
}

// Like `checked`, for the result of a user's function on a record.
inline nb::object checked_for(PyObject* record, PyObject* result) {
    if (!result) throw_for_record(record);
    return nb::steal(result);
}

// Like `check_pair`, for a record or for what a user's function has made of it.
inline void check_pair_for(PyObject* record, PyObject* pair) {
    try {
        check_pair(pair);
    } catch (nb::python_error& error) {
        error.restore();
        throw_for_record(record);
    }
}

}  // namespace mrgraph
