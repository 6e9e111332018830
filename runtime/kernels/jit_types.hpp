// Describes the types of compiled code's values, and converts those values to and from objects.
#pragma once

#include <algorithm>
#include <vector>

#include "jit_context.hpp"

namespace mrgraph::jit {

// The numbers are those of `Kind` in `lowering/python/descriptors.py`.
enum class Kind {
    none,
    missing,
    boolean,
    integer,
    real,
    text,
    bytes,
    tuple,
    choice,
    sequence,
    table,
    record,
    array,
    object
};

// The words of a value, by kind:
//
//   tuple     its items, one after another
//   choice    the number of the alternative that holds, and then room for every alternative
//   sequence  a pointer to a List
//   table     a pointer to a Table; the children are the key and, in a dict, the value
//   record    a pointer to the original object or null, which the fields follow
//   array     the original object, the data, and a size and a stride for each dimension
struct Type {
    Kind kind;
    size_t width;
    // The Python class. For a number, it is None unless the number is a NumPy scalar.
    nb::object cls;
    // A record's field names, or an array's format in the buffer protocol.
    nb::object detail;
    std::vector<const Type*> children;

    PyTypeObject* type() const { return reinterpret_cast<PyTypeObject*>(cls.ptr()); }

    size_t children_width() const {
        size_t total = 0;
        for (const Type* child : children) total += child->width;
        return total;
    }
};

// A context, with what only the C++ side uses.
struct ObjectContext : Context {
    std::vector<Type> types;
    // The functions and tables that compiled code refers to by number.
    nb::tuple constants;
    // Keeps alive the objects that the current record's values point to.
    nb::list held;
    // Rough counts of the bytes of the objects in this batch of output, and of those that the
    // current record keeps alive. It keeps its earlier output too if `held` has any of that.
    size_t boxed_bytes = 0, unreleased_bytes = 0, max_unreleased_bytes = SIZE_MAX;
    bool holds_output = false;

    static ObjectContext& of(Context* context) { return *static_cast<ObjectContext*>(context); }
};

// Replaces a choice by the alternative that it holds.
inline void resolve(const Type*& type, const Word*& words) {
    if (type->kind != Kind::choice) return;
    Word chosen = *words++;
    for (Word skipped = 0; skipped < chosen; ++skipped) words += type->children[skipped]->width;
    type = type->children[chosen];
}

template <class To, class From>
To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From));
    To result;
    std::memcpy(&result, &value, sizeof result);
    return result;
}

// Writes an object's value to `out`. Returns false if it does not have this type. It may fall back.
bool unbox(Context* context, const Type& type, PyObject* object, Word* out);

// Returns a new reference, or null with an exception set. With `shares`, a container that occurs
// twice becomes one object, and compiled code must not change it afterwards.
PyObject* box(Context* context, const Type& type, const Word* words, bool shares);

// A dict or a set. Its items are its entries in order of insertion, each of `stride` words:
//
//   [hash][identity: 2 words][key][value]
//
// Keys that Python finds equal have equal identities; see `table_identity`.
struct Table : List {
    static constexpr size_t header_words = 3;

    // This changes whenever a key is added or removed.
    int64_t version;
    size_t stride;
    // An open-addressing index of entry numbers plus 1. A small table has none.
    uint32_t* slots;
    size_t mask;
};

Text identity_of(Context* context, const Type& type, const Word* words);
void table_reserve(Context* context, Table* table, size_t stride, size_t capacity);
Word* table_insert(Context* context, Table* table, int64_t stride, const char* data, int64_t meta);

}  // namespace mrgraph::jit
