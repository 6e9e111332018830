// What compiled Python functions share with the C++ functions that they call.
//
// A value is a few 64-bit words, as `lowering/python/value_types.py` lays them out. Text, lists and
// tables point into an arena. Compiled code holds the GIL, and leaves a record by `fall_back`,
// which is a longjmp. So no object with a destructor may be alive across a call that can fall back.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "module.hpp"

namespace mrgraph::jit {

using Word = uint64_t;

// This many bytes before and after any text are readable, and this many after the arena's top are
// writable. So short text can be scanned and copied in whole vectors.
constexpr size_t padding = 64;

// Where compiled code writes a column of output. Text that is short, and that ends within the first
// `room` bytes, is copied as a whole vector. Any other is left to `output_text`.
struct ColumnBuffers {
    static constexpr size_t short_text = 32;

    // The column's words, or the 32-bit offsets of its text.
    void* values;
    uint8_t* bytes;
    int64_t room;
};

// Compiled code reads and writes these fields, at the offsets in `lowering/python/builder.py`.
struct Context {
    // The arena's free space. `top` is a multiple of 8.
    char *top, *limit;
    const Word* captured;
    // The rows of output so far, the number at which the output is full, and its columns.
    int64_t rows, row_limit;
    ColumnBuffers* columns;
    // The number of the function that is running, or -1 while the record is read.
    int64_t step;
};

// Abandons the current record, which the interpreter then redoes. If a Python exception is set, it
// is cleared, unless it came from a signal handler: that one ends the run.
[[noreturn]] void fall_back(Context* context);

// Returns the arena's top, with room for `bytes`. `commit` then takes the part that was used.
inline char* reserve(Context* context, size_t bytes) {
    if (__builtin_expect(bytes > size_t(context->limit - context->top), 0)) fall_back(context);
    return context->top;
}

inline void commit(Context* context, size_t bytes) { context->top += (bytes + 7) & ~size_t(7); }

template <class T = char>
T* allocate(Context* context, size_t count) {
    size_t bytes;
    if (__builtin_mul_overflow(count, sizeof(T), &bytes)) fall_back(context);
    char* memory = reserve(context, bytes);
    commit(context, bytes);
    return reinterpret_cast<T*>(memory);
}

// A `str` as valid UTF-8, or a `bytes`. Functions take it as two arguments, and return it whole.
struct Text {
    const char* data;
    // Twice the size in bytes, plus 1 unless each byte is known to be one element: an ASCII
    // character, or an item of a `bytes`.
    int64_t meta;

    static Text of(const char* data, size_t size, bool may_be_multibyte) {
        return {data, int64_t(size << 1 | may_be_multibyte)};
    }

    size_t size() const { return size_t(meta) >> 1; }
    bool may_be_multibyte() const { return meta & 1; }
    std::string_view view() const { return {data, size()}; }
};

// A list, or a tuple whose length is not part of its type. Its items lie one after another.
struct List {
    int64_t size, capacity;
    Word* items;
    // The object that this is a read-only copy of, or null.
    PyObject* original;
};

// Makes a function callable from compiled code. Its signature is a letter for the result and for
// each parameter: v for void, c for the context, i for int64_t, d for double, p for a pointer, and
// t for a Text, which only a result can be.
struct Export {
    template <class Result, class... Parameters>
    Export(const char* name, Result (*function)(Parameters...)) {
        add(name, reinterpret_cast<uintptr_t>(function),
            {letter<Result>(), letter<Parameters>()...});
    }

private:
    static void add(const char* name, uintptr_t address, std::string signature);

    template <class T>
    static constexpr char letter() {
        if constexpr (std::is_void_v<T>)
            return 'v';
        else if constexpr (std::is_same_v<T, Context*>)
            return 'c';
        else if constexpr (std::is_same_v<T, int64_t>)
            return 'i';
        else if constexpr (std::is_same_v<T, double>)
            return 'd';
        else if constexpr (std::is_same_v<T, Text>)
            return 't';
        else {
            static_assert(std::is_pointer_v<T>, "compiled code cannot pass this type");
            return 'p';
        }
    }
};

#define MRGRAPH_EXPORT(function) static const Export export_##function(#function, function)

}  // namespace mrgraph::jit
