// Collects the rows that compiled code emits, as columns.
#pragma once

#include <algorithm>

#include "jit_types.hpp"

namespace mrgraph::jit {

// One column. Its kind is w for words, t for text or bytes, and o for Python objects.
class OutputColumn {
public:
    OutputColumn(char kind, size_t max_rows) : kind_(kind) {
        if (kind == 'w') words_.reset(new Word[max_rows]);
        if (kind == 't') offsets_.reset(new int32_t[max_rows + 1]), offsets_[0] = 0;
    }

    ColumnBuffers buffers(size_t max_bytes) const {
        if (kind_ != 't') return {words_.get(), nullptr, 0};
        int64_t room = int64_t(capacity_) - ColumnBuffers::short_text;
        return {offsets_.get(), bytes_.get(), std::min<int64_t>(room, max_bytes)};
    }

    // Returns one more than the bytes of text in the column, or 0 if it cannot take this value.
    size_t append_text(size_t row, Text text) {
        size_t start = offsets_[row], end = start + text.size();
        size_t needed = end + ColumnBuffers::short_text;
        if (needed > capacity_ && !grow(needed)) return 0;
        std::memcpy(bytes_.get() + start, text.data, text.size());
        offsets_[row + 1] = end;
        return end + 1;
    }

    // Takes a new reference, which may be null. Returns false with an exception set on failure.
    bool append_object(PyObject* object) {
        bool is_added = object && !PyList_Append(objects_.ptr(), object);
        Py_XDECREF(object);
        return is_added;
    }

    void truncate(size_t rows) {
        if (kind_ == 'o') PyList_SetSlice(objects_.ptr(), rows, PY_SSIZE_T_MAX, nullptr);
    }

    // Returns the rows as an array of words, as offsets and bytes, or as a list.
    nb::object take(size_t rows) {
        if (kind_ == 'o') return std::exchange(objects_, nb::list());
        if (kind_ == 'w') return copy_of(words_.get(), rows);
        nb::object result = nb::make_tuple(copy_of(offsets_.get(), rows + 1),
                                           copy_of(bytes_.get(), offsets_[rows]));
        if (capacity_ > max_kept_bytes) bytes_.reset(), capacity_ = 0;
        return result;
    }

private:
    static constexpr size_t max_kept_bytes = size_t(4) << 20;

    template <class T>
    static nb::object copy_of(const T* values, size_t count) {
        Out<T> copy = mrgraph::allocate<T>(count);
        std::copy_n(values, count, copy.data());
        return copy.cast();
    }

    __attribute__((noinline)) bool grow(size_t needed) {
        size_t capacity = std::max(needed, 2 * capacity_);
        void* larger = needed < INT32_MAX ? std::realloc(bytes_.get(), capacity) : nullptr;
        if (!larger) return false;
        bytes_.release();
        bytes_.reset(static_cast<uint8_t*>(larger)), capacity_ = capacity;
        return true;
    }

    struct Free {
        void operator()(void* memory) const { std::free(memory); }
    };

    char kind_;
    std::unique_ptr<Word[]> words_;
    std::unique_ptr<int32_t[]> offsets_;
    std::unique_ptr<uint8_t, Free> bytes_;
    size_t capacity_ = 0;
    nb::list objects_;
};

}  // namespace mrgraph::jit
