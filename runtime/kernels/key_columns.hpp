// Reads the key columns of a batch, and reduces each row's key to a 64-bit fingerprint.
#pragma once

#include <optional>
#include <vector>

#include "arrow_view.hpp"
#include "key_format.hpp"

namespace mrgraph {

inline uint64_t fold_multiply(uint64_t a, uint64_t b) {
    uint128 product = uint128(a) * b;
    return uint64_t(product) ^ uint64_t(product >> 64);
}

struct Fingerprints;

// One key column, which is an Arrow array or a list of Python objects. It may also be an int, which
// stands for that byte in every row's encoding, and marks the start or the end of a tuple.
class KeyColumn {
public:
    enum class Kind {
        objects,
        marker,
        null,
        boolean,
        integer,
        real,
        decimal,
        text,
        binary,
        date,
        temporal
    };

    KeyColumn(nb::handle column, nb::handle fallback);

    Kind kind() const { return kind_; }
    size_t size() const { return size_; }
    bool is_unsigned() const { return unsigned_; }
    bool has_nulls() const { return has_nulls_; }

    bool is_null(size_t row) const { return has_nulls_ && view_->is_null(row); }

    // Returns the stored value of an integer, boolean, date or temporal column. A uint64 is
    // reinterpreted as an int64.
    int64_t integer(size_t row) const {
        if (width_ == 8) return at<int64_t>(row);
        if (width_ == 4) return unsigned_ ? int64_t(at<uint32_t>(row)) : at<int32_t>(row);
        if (width_ == 2) return unsigned_ ? int64_t(at<uint16_t>(row)) : at<int16_t>(row);
        if (width_ == 1) return unsigned_ ? int64_t(at<uint8_t>(row)) : at<int8_t>(row);
        return view_->boolean(row);
    }

    double real(size_t row) const { return width_ == 8 ? at<double>(row) : at<float>(row); }
    __int128 decimal(size_t row) const { return width_ == 16 ? at<__int128>(row) : integer(row); }

    std::string_view bytes(size_t row) const {
        if (!bytes_) return {values_ + row * width_, width_};
        int64_t start = integer(row);
        return {bytes_ + start, size_t(integer(row + 1) - start)};
    }

    // Returns the end of the buffer that `bytes` points into.
    const char* bytes_end() const { return bytes_end_; }

    // Appends a row's encoding. This needs the GIL if `encoding_calls_python()`.
    void encode(size_t row, KeyWriter& out) const;

    // True for a list, and for floats or decimals of which one needs the fallback encoder.
    bool encoding_calls_python() const;

    // The size of the values of a string or binary column, or 0 for any other type.
    size_t string_bytes() const {
        if (size_ == 0 || (kind_ != Kind::text && kind_ != Kind::binary)) return 0;
        return bytes_end_ - bytes(0).data();
    }

    // Calls `visit` with a fast function that maps a non-null row to its ShortKey. Returns false if
    // the column's type has no such function. `last` says whether this is the key's last column.
    template <class Visit>
    bool with_short_encoder(bool last, Visit visit) const;

    // For a key of only this column, writes the ShortKeys of as many of a chunk's first rows as
    // vector instructions can, and returns their number.
    size_t encode_alone(size_t start, Fingerprints& chunk) const;

private:
    template <class T>
    T at(size_t row) const {
        T value;
        std::memcpy(&value, values_ + row * sizeof(T), sizeof(T));
        return value;
    }

    void parse_format(std::string_view format);

    // The reference is owned, because another thread may change the list that the column came in.
    nb::object column_;
    nb::handle fallback_;
    std::optional<ArrowView> view_;
    Kind kind_ = Kind::objects;
    // `values_` holds numbers of `width_` bytes, or offsets into `bytes_` if there is one.
    const char *values_ = nullptr, *bytes_ = nullptr, *bytes_end_ = nullptr;
    size_t size_ = 0, width_ = 0;
    // The number of stored units in 1 (decimals), in a day (dates) or in a second (temporal types).
    int64_t scale_ = 1;
    uint8_t tag_ = 0;
    bool unsigned_ = false, has_nulls_ = false;
};

// The fingerprints of a chunk of rows that is small enough to stay in the L1 cache.
//
// A key is short if its encoding has only zeros after the first 8 bytes, and those 8 bytes are then
// its fingerprint. The fingerprint of a long key is the byte 0xFF followed by a hash of the
// encoding.
struct Fingerprints {
    static constexpr size_t capacity = 1024;
    static constexpr uint64_t long_prefix = uint64_t(0xFF) << 56;
    static bool is_long(uint64_t word) { return word >= long_prefix; }

    // Returns a long key's encoding, padded with zeros to a multiple of 8 bytes.
    std::string_view encoding(size_t row) const {
        return {reinterpret_cast<const char*>(encodings.data()) + starts[row], sizes[row]};
    }

    size_t count;
    // If this is false, no key in the chunk is long. It may be true even if none is.
    bool has_long;
    uint64_t words[capacity];
    uint32_t sizes[capacity];
    size_t starts[capacity];
    KeyWriter encodings;
};

class KeyColumns {
public:
    KeyColumns(const nb::list& columns, nb::handle fallback);

    size_t rows() const { return rows_; }
    const std::vector<KeyColumn>& columns() const { return columns_; }

    // The estimated time of one pass over the keys, for GilRelease. It is 0 if a column is a list.
    size_t pass_cost() const;
    // The same for a pass that encodes the keys. It is 0 if any key needs the GIL to be encoded.
    size_t encoding_cost() const;

    // Calls `visit(first_row, fingerprints)` for each chunk of rows, in order.
    template <class Visit>
    void for_each_chunk(Visit visit) const {
        Fingerprints chunk;
        for (size_t start = 0; start < rows(); start += chunk.count) {
            fingerprint(start, chunk);
            visit(start, chunk);
        }
    }

private:
    void fingerprint(size_t start, Fingerprints& chunk) const;

    std::vector<KeyColumn> columns_;
    size_t rows_ = 0;
};

}  // namespace mrgraph
