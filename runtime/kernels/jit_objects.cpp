// Converts between Python objects and compiled code's values, and calls CPython's own functions.
#include "jit_types.hpp"

namespace mrgraph::jit {
namespace {

void hold(Context* context, PyObject* object) {
    if (PyList_Append(ObjectContext::of(context).held.ptr(), object)) fall_back(context);
}

// Takes a new reference, which may be null, and keeps it until the record ends.
PyObject* adopt(Context* context, PyObject* object) {
    if (!object) fall_back(context);
    int failed = PyList_Append(ObjectContext::of(context).held.ptr(), object);
    Py_DECREF(object);
    if (failed) fall_back(context);
    return object;
}

bool unbox_text(Context* context, const char* data, size_t size, bool multibyte, Word* out) {
    char* copy = allocate(context, size);
    std::memcpy(copy, data, size);
    out[0] = Word(copy), out[1] = Text::of(copy, size, multibyte).meta;
    return true;
}

bool unbox_str(Context* context, PyObject* object, Word* out) {
    if (PyUnicode_IS_COMPACT_ASCII(object))
        return unbox_text(context, static_cast<const char*>(PyUnicode_DATA(object)),
                          PyUnicode_GET_LENGTH(object), false, out);
    Py_ssize_t size;
    const char* data = PyUnicode_AsUTF8AndSize(object, &size);
    if (!data) return PyErr_Clear(), false;  // UTF-8 cannot encode a lone surrogate.
    return unbox_text(context, data, size, true, out);
}

bool unbox_sequence(Context* context, const Type& item, PyObject* object, Word* out) {
    int64_t size = Py_SIZE(object);
    hold(context, object);
    List* list = allocate<List>(context, 1);
    *list = {size, size, allocate<Word>(context, size * item.width), object};
    for (int64_t at = 0; at < size; ++at)
        if (at >= Py_SIZE(object) || !unbox(context, item, PySequence_Fast_GET_ITEM(object, at),
                                            list->items + at * item.width))
            return false;
    *out = Word(list);
    return true;
}

bool unbox_table(Context* context, const Type& type, PyObject* object, Word* out) {
    const Type& key_type = *type.children[0];
    const size_t stride = Table::header_words + type.children_width();
    hold(context, object);
    Table* table = allocate<Table>(context, 1);
    *table = {};
    table->original = object;
    table_reserve(context, table, stride, PyObject_Length(object));
    Word* key_words = allocate<Word>(context, key_type.width);
    auto insert = [&](PyObject* key) -> Word* {
        if (!unbox(context, key_type, key, key_words)) return nullptr;
        Text identity = identity_of(context, key_type, key_words);
        Word* entry = table_insert(context, table, stride, identity.data, identity.meta);
        return std::copy_n(key_words, key_type.width, entry + Table::header_words);
    };
    if (PyDict_Check(object)) {
        PyObject *key, *value;
        for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value);)
            if (Word* words = insert(key);
                !words || !unbox(context, *type.children[1], value, words))
                return false;
    } else {
        PyObject* keys = adopt(context, PySequence_Tuple(object));
        for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(keys); ++at)
            if (!insert(PyTuple_GET_ITEM(keys, at))) return false;
    }
    *out = Word(table);
    return true;
}

bool unbox_record(Context* context, const Type& type, PyObject* object, Word* out) {
    hold(context, object);
    Word* words = allocate<Word>(context, 1 + type.children_width());
    *out = Word(words);
    *words++ = Word(object);
    for (size_t at = 0; at < type.children.size(); words += type.children[at++]->width) {
        PyObject* name = PyTuple_GET_ITEM(type.detail.ptr(), at);
        PyObject* field = PyDict_CheckExact(object)
                              ? PyDict_GetItemWithError(object, name)
                              : adopt(context, PyObject_GenericGetAttr(object, name));
        if (!field && PyErr_Occurred()) fall_back(context);
        if (!unbox(context, *type.children[at], field, words)) return false;
    }
    return true;
}

bool unbox_array(Context* context, const Type& type, PyObject* object, Word* out) {
    hold(context, object);
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO)) fall_back(context);
    bool matches = size_t(2 + 2 * view.ndim) == type.width &&
                   !std::strcmp(view.format, PyBytes_AS_STRING(type.detail.ptr()));
    *out++ = Word(object);
    *out++ = Word(view.buf);
    for (int axis = 0; matches && axis < view.ndim; ++axis)
        *out++ = view.shape[axis], *out++ = view.strides[axis];
    PyBuffer_Release(&view);
    return matches;
}

// Fills a new list or tuple. `item_at` returns a new reference or null.
template <class ItemAt>
PyObject* filled(PyObject* sequence, size_t size, ItemAt item_at) {
    for (size_t at = 0; sequence && at < size; ++at)
        if (!(PySequence_Fast_ITEMS(sequence)[at] = item_at(at))) Py_CLEAR(sequence);
    return sequence;
}

// Calls `store(container, key, value)` with two new references, and releases them.
template <class Store>
void put(PyObject*& container, PyObject* key, PyObject* value, Store store) {
    if (!key || !value || store(container, key, value)) Py_CLEAR(container);
    Py_XDECREF(key);
    Py_XDECREF(value);
}

PyObject* box_sequence(Context* context, const Type& type, const List& list, bool shares) {
    const Type& item = *type.children[0];
    PyObject* empty = type.type() == &PyList_Type ? PyList_New(list.size) : PyTuple_New(list.size);
    return filled(empty, list.size, [&](size_t at) {
        return box(context, item, list.items + at * item.width, shares);
    });
}

// Adding a set's items in their order of insertion gives it the order that Python would have.
PyObject* box_table(Context* context, const Type& type, const Table& table, bool shares) {
    const bool is_dict = type.type() == &PyDict_Type;
    PyObject* result = is_dict                      ? PyDict_New()
                       : type.type() == &PySet_Type ? PySet_New(nullptr)
                                                    : PyFrozenSet_New(nullptr);
    for (int64_t at = 0; result && at < table.size; ++at) {
        const Word* words = table.items + at * table.stride + Table::header_words;
        PyObject* key = box(context, *type.children[0], words, shares);
        words += type.children[0]->width;
        if (is_dict)
            put(result, key, key ? box(context, *type.children[1], words, shares) : nullptr,
                PyDict_SetItem);
        else
            put(result, key, Py_NewRef(Py_None),
                [](PyObject* set, PyObject* item, PyObject*) { return PySet_Add(set, item); });
    }
    return result;
}

PyObject* box_record(Context* context, const Type& type, const Word* words, bool shares) {
    const bool is_dict = type.type() == &PyDict_Type;
    PyObject* result =
        is_dict ? PyDict_New() : PyObject_CallMethod(type.cls.ptr(), "__new__", "O", type.type());
    for (size_t at = 0; result && at < type.children.size(); words += type.children[at++]->width) {
        const Type* field = type.children[at];
        const Word* field_words = words;
        resolve(field, field_words);
        if (field->kind != Kind::missing)
            put(result, Py_NewRef(PyTuple_GET_ITEM(type.detail.ptr(), at)),
                box(context, *field, field_words, shares),
                is_dict ? PyDict_SetItem : PyObject_GenericSetAttr);
    }
    return result;
}

template <class Make>
PyObject* box_container(Context* context, PyObject*& original, bool shares, Make make) {
    if (original) return Py_NewRef(original);
    PyObject* result = make();
    if (!result || !shares) return result;
    if (PyList_Append(ObjectContext::of(context).held.ptr(), result)) Py_CLEAR(result);
    ObjectContext::of(context).holds_output = true;
    return original = result;
}

PyObject* as_class(const Type& type, PyObject* number) {
    if (!number || type.cls.is_none()) return number;
    PyObject* scalar = PyObject_CallOneArg(type.cls.ptr(), number);
    Py_DECREF(number);
    return scalar;
}

// Calls a function that has no side effects. Returns 0, or the number of the exception that it
// raises.
int64_t call_python(Context* context, int64_t function, int64_t arguments_type,
                    const Word* arguments, int64_t result_type, Word* result) {
    ObjectContext& objects = ObjectContext::of(context);
    const size_t unreleased = objects.unreleased_bytes, output = objects.boxed_bytes;
    PyObject* boxed = box(context, objects.types[arguments_type], arguments, false);
    objects.unreleased_bytes = unreleased, objects.boxed_bytes = output;
    if (!boxed) fall_back(context);
    PyObject* object =
        PyObject_Call(PyTuple_GET_ITEM(objects.constants.ptr(), function), boxed, nullptr);
    Py_DECREF(boxed);
    PyObject* reported[] = {PyExc_ValueError, PyExc_OverflowError, PyExc_ZeroDivisionError};
    for (int number = 0; !object && number < 3; ++number)
        if (PyErr_Occurred() == reported[number]) return PyErr_Clear(), number + 1;
    adopt(context, object);
    const Py_ssize_t held = PyList_GET_SIZE(objects.held.ptr());
    if (!unbox(context, objects.types[result_type], object, result)) fall_back(context);
    // A result that was copied whole is released now, or a long loop would pile them up.
    if (held == PyList_GET_SIZE(objects.held.ptr()) &&
        PyList_SetSlice(objects.held.ptr(), held - 1, held, nullptr))
        fall_back(context);
    return 0;
}

int64_t dict_size(PyObject* dict) { return PyDict_GET_SIZE(dict); }

MRGRAPH_EXPORT(call_python);
MRGRAPH_EXPORT(dict_size);

}  // namespace

// A null `object` stands for a key that a dict does not have.
bool unbox(Context* context, const Type& type, PyObject* object, Word* out) {
    if (type.kind == Kind::choice) {
        Word* words = out + 1;
        for (*out = 0; *out < type.children.size(); words += type.children[(*out)++]->width)
            if (unbox(context, *type.children[*out], object, words)) return true;
        return false;
    }
    if (!object) return type.kind == Kind::missing;
    auto has_class = [&](PyTypeObject& plain) {
        return Py_TYPE(object) == (type.cls.is_none() ? &plain : type.type());
    };
    switch (type.kind) {
        case Kind::none: return object == Py_None;
        case Kind::boolean: return has_class(PyBool_Type) && (*out = PyObject_IsTrue(object), true);
        case Kind::integer: {
            int overflow = 1;
            if (has_class(PyLong_Type)) *out = PyLong_AsLongLongAndOverflow(object, &overflow);
            return !overflow;
        }
        case Kind::real:
            return has_class(PyFloat_Type) &&
                   (*out = bit_cast<Word>(PyFloat_AsDouble(object)), true);
        case Kind::text: return PyUnicode_CheckExact(object) && unbox_str(context, object, out);
        case Kind::bytes:
            return PyBytes_CheckExact(object) && unbox_text(context, PyBytes_AS_STRING(object),
                                                            PyBytes_GET_SIZE(object), false, out);
        case Kind::missing:
        case Kind::choice: return false;
        default: break;
    }
    if (Py_TYPE(object) != type.type()) return false;
    switch (type.kind) {
        case Kind::tuple:
            if (size_t(PyTuple_GET_SIZE(object)) != type.children.size()) return false;
            for (size_t at = 0; at < type.children.size(); out += type.children[at++]->width)
                if (!unbox(context, *type.children[at], PyTuple_GET_ITEM(object, at), out))
                    return false;
            return true;
        case Kind::sequence: return unbox_sequence(context, *type.children[0], object, out);
        case Kind::table: return unbox_table(context, type, object, out);
        case Kind::record: return unbox_record(context, type, object, out);
        case Kind::array: return unbox_array(context, type, object, out);
        default: return hold(context, object), *out = Word(object), true;
    }
}

PyObject* box(Context* context, const Type& declared, const Word* words, bool shares) {
    const Type* resolved = &declared;
    resolve(resolved, words);
    const Type& type = *resolved;
    auto text = [&] { return Text{reinterpret_cast<const char*>(words[0]), int64_t(words[1])}; };
    bool is_text = type.kind == Kind::text || type.kind == Kind::bytes;
    ObjectContext& objects = ObjectContext::of(context);
    size_t bytes = 64 + (is_text ? text().size() : 0);
    objects.boxed_bytes += bytes;
    // Text that many values share becomes an object for each, which could take any amount of memory.
    if ((objects.unreleased_bytes += bytes) > objects.max_unreleased_bytes) return PyErr_NoMemory();
    switch (type.kind) {
        case Kind::boolean: return as_class(type, PyBool_FromLong(*words));
        case Kind::integer: return as_class(type, PyLong_FromLongLong(*words));
        case Kind::real: return as_class(type, PyFloat_FromDouble(bit_cast<double>(*words)));
        case Kind::text: return PyUnicode_FromStringAndSize(text().data, text().size());
        case Kind::bytes: return PyBytes_FromStringAndSize(text().data, text().size());
        case Kind::tuple: {
            size_t size = type.children.size();
            PyObject* items = filled(PyTuple_New(size), size, [&](size_t at) {
                words += type.children[at]->width;
                return box(context, *type.children[at], words - type.children[at]->width, shares);
            });
            if (!items || type.type() == &PyTuple_Type) return items;
            PyObject* arguments = Py_BuildValue("(N)", items);
            PyObject* named =
                arguments ? PyTuple_Type.tp_new(type.type(), arguments, nullptr) : nullptr;
            Py_XDECREF(arguments);
            return named;
        }
        case Kind::sequence: {
            List& list = *reinterpret_cast<List*>(*words);
            return box_container(context, list.original, shares && type.type() == &PyList_Type,
                                 [&] { return box_sequence(context, type, list, shares); });
        }
        case Kind::table: {
            Table& table = *reinterpret_cast<Table*>(*words);
            return box_container(context, table.original, shares,
                                 [&] { return box_table(context, type, table, shares); });
        }
        case Kind::record: {
            Word* record = reinterpret_cast<Word*>(*words);
            return box_container(context, *reinterpret_cast<PyObject**>(record), shares,
                                 [&] { return box_record(context, type, record + 1, shares); });
        }
        case Kind::array:
        case Kind::object: return Py_NewRef(reinterpret_cast<PyObject*>(*words));
        default: Py_RETURN_NONE;
    }
}

}  // namespace mrgraph::jit
