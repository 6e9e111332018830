// A read-only view of an Arrow array, taken through the Arrow C data interface.
#pragma once

#include <string_view>

#include "module.hpp"

namespace mrgraph {

// The interface specifies the layout of these two structs.
struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    ArrowSchema **children, *dictionary;
    void (*release)(ArrowSchema*);
    void* private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void** buffers;
    ArrowArray **children, *dictionary;
    void (*release)(ArrowArray*);
    void* private_data;
};

// Creating or destroying a view needs the GIL, but reading it does not. It keeps the buffers alive.
class ArrowView {
public:
    explicit ArrowView(nb::handle array) : capsules_(array.attr("__arrow_c_array__")()) {
        schema_ = open<ArrowSchema>(0, "arrow_schema");
        array_ = open<ArrowArray>(1, "arrow_array");
        if (schema_->dictionary) throw nb::type_error("a dictionary column must be decoded first");
    }

    // The Arrow format string: "l" is int64, "g" is float64, "u" is a string, "d:12,2" is a
    // decimal.
    std::string_view format() const { return schema_->format; }
    size_t size() const { return array_->length; }
    bool has_nulls() const { return array_->null_count != 0; }

    bool is_null(size_t row) const {
        return has_nulls() && (format() == "n" || (array_->buffers[0] && !bit(0, row)));
    }

    // Returns a fixed-width column's values, or a variable-width column's offsets into `bytes()`.
    template <class T>
    const T* values() const {
        return static_cast<const T*>(array_->buffers[1]) + array_->offset;
    }

    const char* bytes() const { return static_cast<const char*>(array_->buffers[2]); }
    bool boolean(size_t row) const { return bit(1, row); }

    template <class Offset>
    std::string_view text(size_t row) const {
        const Offset* offsets = values<Offset>();
        return {bytes() + offsets[row], size_t(offsets[row + 1] - offsets[row])};
    }

    const ArrowSchema& schema() const { return *schema_; }
    const ArrowArray& array() const { return *array_; }

private:
    template <class T>
    const T* open(size_t position, const char* name) {
        void* pointer = PyCapsule_GetPointer(nb::object(capsules_[position]).ptr(), name);
        if (!pointer) throw nb::python_error();
        return static_cast<const T*>(pointer);
    }

    bool bit(int buffer, size_t row) const {
        size_t position = row + array_->offset;
        return static_cast<const uint8_t*>(array_->buffers[buffer])[position / 8] >> position % 8 &
               1;
    }

    nb::object capsules_;
    const ArrowSchema* schema_;
    const ArrowArray* array_;
};

}  // namespace mrgraph
