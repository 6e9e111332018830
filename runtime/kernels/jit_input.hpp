// Reads the rows of a batch into the words that compiled code takes.
#pragma once

#include <optional>

#include "arrow_view.hpp"
#include "jit_text.hpp"
#include "jit_types.hpp"

namespace mrgraph::jit {

// One column, which is a list of objects or an Arrow array of numbers, booleans, text or bytes.
class InputColumn {
public:
    // The tuple is `Leaf` in `runtime/jit/inputs.py`.
    InputColumn(const ObjectContext& context, const nb::tuple& leaf, size_t rows)
        : column_(leaf[0]),
          type_(&context.types.at(nb::cast<size_t>(leaf[1]))),
          offset_(nb::cast<size_t>(leaf[2])),
          tag_offset_(nb::cast<int64_t>(leaf[3])),
          value_tag_(nb::cast<Word>(leaf[4])),
          null_tag_(nb::cast<Word>(leaf[5])) {
        if (nb::len(column_) != rows) throw nb::value_error("the columns differ in length");
        if (PyList_Check(column_.ptr())) return;
        const ArrowView& view = view_.emplace(column_);
        format_ = view.format().size() == 1 ? view.format()[0] : '?';
        if (std::string_view("bcCsSiIlfguz").find(format_) == std::string_view::npos)
            throw nb::type_error("compiled code cannot read this type of column");
        has_nulls_ = view.has_nulls();
        if (format_ == 'l' || format_ == 'g') words_ = view.values<Word>();
        if (rows && (format_ == 'u' || format_ == 'z'))
            offsets_ = view.values<int32_t>(), bytes_ = view.bytes(), bytes_size_ = offsets_[rows];
    }

    bool is_plain() const { return words_ && !has_nulls_ && tag_offset_ < 0; }
    void read_plain(size_t row, Word* record) const { record[offset_] = words_[row]; }

    // Returns false if the value does not have the column's type. It may fall back.
    bool read(Context* context, size_t row, Word* record) const {
        if (tag_offset_ >= 0 || has_nulls_) {
            bool is_null = view_->is_null(row);
            if (tag_offset_ >= 0) record[tag_offset_] = is_null ? null_tag_ : value_tag_;
            if (is_null) return tag_offset_ >= 0;
        }
        Word* out = record + offset_;
        if (words_) return *out = words_[row], true;
        if (offsets_) return read_text(context, row, out), true;
        if (view_) return *out = read_narrow(row), true;
        return row < size_t(PyList_GET_SIZE(column_.ptr())) &&
               unbox(context, *type_, PyList_GET_ITEM(column_.ptr(), row), out);
    }

private:
    // Text is used in place, unless it is too near an end of the buffer to have its padding.
    void read_text(Context* context, size_t row, Word* out) const {
        size_t start = offsets_[row], size = offsets_[row + 1] - start;
        const char* data = bytes_ + start;
        if (start < padding || start + size + padding > bytes_size_) {
            char* copy = allocate(context, size);
            std::copy_n(data, size, copy);
            data = copy;
        }
        bool is_multibyte = !is_ascii(Text::of(data, size, format_ == 'u'));
        out[0] = Word(data), out[1] = Text::of(data, size, is_multibyte).meta;
    }

    Word read_narrow(size_t row) const {
        switch (format_) {
            case 'c': return view_->values<int8_t>()[row];
            case 'C': return view_->values<uint8_t>()[row];
            case 's': return view_->values<int16_t>()[row];
            case 'S': return view_->values<uint16_t>()[row];
            case 'i': return view_->values<int32_t>()[row];
            case 'I': return view_->values<uint32_t>()[row];
            case 'f': return bit_cast<Word>(double(view_->values<float>()[row]));
            default: return view_->boolean(row);
        }
    }

    nb::object column_;
    const Type* type_;
    size_t offset_;
    // If the column may have nulls, this is the place of the word that says whether a value is one.
    int64_t tag_offset_;
    Word value_tag_, null_tag_;
    std::optional<ArrowView> view_;
    char format_ = 0;
    bool has_nulls_ = false;
    const Word* words_ = nullptr;
    const int32_t* offsets_ = nullptr;
    const char* bytes_ = nullptr;
    size_t bytes_size_ = 0;
};

}  // namespace mrgraph::jit
