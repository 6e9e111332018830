// Encodes and fingerprints key columns, with a fast path for keys that fit in one word.
#include "key_columns.hpp"

#include <cmath>
#include <cstdio>
#include <string>

#include "simd.hpp"

namespace mrgraph {

KeyColumn::KeyColumn(nb::handle column, nb::handle fallback)
    : column_(nb::borrow(column)), fallback_(fallback) {
    if (PyList_Check(column.ptr())) {
        size_ = PyList_GET_SIZE(column.ptr());
        return;
    }
    if (PyLong_Check(column.ptr())) {
        kind_ = Kind::marker, tag_ = nb::cast<uint8_t>(column);
        return;
    }
    const ArrowView& view = view_.emplace(column);
    size_ = view.size();
    has_nulls_ = view.has_nulls();
    parse_format(view.format());
    if (kind_ == Kind::null || size_ == 0) return;
    values_ = static_cast<const char*>(view.array().buffers[1]) + view.array().offset * width_;
    bytes_end_ = values_ + size_ * width_;
    if (view.array().n_buffers == 3) {
        bytes_ = view.bytes() ? view.bytes() : "";
        bytes_end_ = bytes_ + integer(size_);
    }
}

void KeyColumn::parse_format(std::string_view format) {
    auto set_type = [&](Kind kind, size_t width) { kind_ = kind, width_ = width; };
    auto begins = [&](std::string_view prefix) {
        return format.substr(0, prefix.size()) == prefix;
    };
    size_t integer_code = std::string_view("cCsSiIlL").find(format);
    int scale = -1, bits = 128;
    if (format == "n") {
        set_type(Kind::null, 0);
    } else if (format == "b") {
        set_type(Kind::boolean, 0);
    } else if (integer_code != format.npos) {
        set_type(Kind::integer, 1 << integer_code / 2);
        unsigned_ = integer_code % 2;
    } else if (format == "f" || format == "g") {
        set_type(Kind::real, format == "f" ? 4 : 8);
    } else if (format == "u" || format == "U") {
        set_type(Kind::text, format == "u" ? 4 : 8);
    } else if (format == "z" || format == "Z") {
        set_type(Kind::binary, format == "z" ? 4 : 8);
    } else if (begins("w:")) {
        set_type(Kind::binary, std::atoi(format.data() + 2));
    } else if (begins("td")) {
        set_type(Kind::date, format == "tdD" ? 4 : 8);
        scale_ = format == "tdD" ? 1 : 86'400'000;
    } else if (begins("ts") || begins("tt") || begins("tD")) {
        set_type(Kind::temporal, format == "tts" || format == "ttm" ? 4 : 8);
        for (size_t step = std::string_view("smun").find(format[2]); step; --step) scale_ *= 1000;
        tag_ = begins("tt") ? tag::time : begins("tD") ? tag::duration : tag::naive;
        if (format.size() > 4) tag_ = tag::aware;
    } else if (std::sscanf(format.data(), "d:%*d,%d,%d", &scale, &bits) > 0 && scale >= 0 &&
               scale <= 18 && bits <= 128) {
        set_type(Kind::decimal, bits / 8);
        while (scale--) scale_ *= 10;
    } else {
        throw nb::type_error(("a key cannot have the Arrow format " + std::string(format)).c_str());
    }
}

void KeyColumn::encode(size_t row, KeyWriter& out) const {
    // The commonest kinds avoid the jump table, whose target would alternate between columns.
    if (kind_ == Kind::marker) return out.byte(tag_);
    if (kind_ == Kind::text && !has_nulls_) return out.text(bytes(row), bytes_end_);
    if (is_null(row)) return out.byte(tag::null);
    switch (kind_) {
        case Kind::objects:
            return out.object(checked(Py_XNewRef(PyList_GetItem(column_.ptr(), row))).ptr(),
                              fallback_);
        case Kind::marker:
        case Kind::null: return out.byte(tag::null);
        case Kind::boolean:
        case Kind::integer:
            return unsigned_ ? out.integer_part(uint64_t(integer(row))) : out.integer(integer(row));
        case Kind::text: return out.text(bytes(row), bytes_end_);
        case Kind::binary: return out.binary(bytes(row));
        case Kind::temporal: return out.temporal(tag_, integer(row), scale_);
        case Kind::date:
            out.byte(tag::date);
            return out.integer(integer(row) / scale_ - (integer(row) % scale_ < 0));
        case Kind::real:
            if (out.real(real(row))) return;
            break;
        case Kind::decimal:
            if (out.ratio(decimal(row), scale_)) return;
    }
    out.object(column_[nb::int_(row)].attr("as_py")().ptr(), fallback_);
}

// These tests must cover every value that `KeyWriter::real` or `KeyWriter::ratio` refuses. They
// also read the slots of nulls, which at worst keeps the GIL needlessly.
bool KeyColumn::encoding_calls_python() const {
    if (kind_ == Kind::real) {
        for (size_t row = 0; row < size_; ++row) {
            double magnitude = std::fabs(real(row));
            if (magnitude >= double(KeyWriter::integer_part_limit) && !std::isinf(magnitude))
                return true;
        }
    } else if (kind_ == Kind::decimal) {
        const __int128 limit = KeyWriter::integer_part_limit * scale_;
        for (size_t row = 0; row < size_; ++row)
            if (decimal(row) >= limit || decimal(row) <= -limit) return true;
    }
    return kind_ == Kind::objects;
}

template <class Visit>
bool KeyColumn::with_short_encoder(bool last, Visit visit) const {
    if (kind_ == Kind::text && width_ == 4) {
        visit([bytes = bytes_, offsets = values_, last_safe = bytes_end_ - bytes_ - 8,
               framing = 2u - last](size_t row) {
            uint64_t bounds = load(offsets + 4 * row);
            uint32_t from = bounds, size = std::min(uint32_t(bounds >> 32) - from, 8u);
            if (from > last_safe) return ShortKey{0, 9};
            uint64_t shifted =
                big_endian(load(bytes + from) + one_per_byte) & leading_bytes_mask(size);
            // The last column's terminating zero need not fit, because trailing zeros are implied.
            return ShortKey{uint64_t(tag::text) << 56 | shifted >> 8, size + framing};
        });
    } else if (kind_ == Kind::marker) {
        visit([key = ShortKey{uint64_t(tag_) << 56, !last || tag_}](size_t) { return key; });
    } else if (kind_ == Kind::date && scale_ == 1) {
        visit([&](size_t row) {
            ShortKey days = short_integer(at<int32_t>(row));
            return ShortKey{uint64_t(tag::date) << 56 | days.word >> 8, days.size + 1};
        });
    } else if (kind_ != Kind::integer && kind_ != Kind::boolean) {
        return false;
    } else if (width_ < 8) {
        visit([&](size_t row) { return short_integer(integer(row)); });
    } else {
        visit([values = values_, limit = unsigned_ ? INT64_MAX : UINT64_MAX](size_t row) {
            return short_integer(std::min<uint64_t>(load(values + 8 * row), limit));
        });
    }
    return true;
}

KeyColumns::KeyColumns(const nb::list& columns, nb::handle fallback) {
    columns_.reserve(columns.size());
    for (nb::handle column : columns) columns_.emplace_back(column, fallback);
    if (columns_.empty()) throw nb::value_error("a key needs at least one column");
    for (const KeyColumn& column : columns_) rows_ = std::max(rows_, column.size());
    for (const KeyColumn& column : columns_)
        if (column.size() != rows() && column.kind() != KeyColumn::Kind::marker)
            throw nb::value_error("key columns differ in length");
    if (rows() >= no_row) throw nb::value_error("a batch must have under 2^32 - 1 rows");
}

size_t KeyColumns::pass_cost() const {
    size_t total = 0;
    for (const KeyColumn& column : columns_) {
        if (column.kind() == KeyColumn::Kind::objects) return 0;
        total += cost::heavy(rows()) + cost::scan(column.string_bytes());
    }
    return total;
}

size_t KeyColumns::encoding_cost() const {
    size_t total = pass_cost();
    // A short call keeps the GIL anyway, so its values need no check.
    if (total < GilRelease::threshold) return 0;
    for (const KeyColumn& column : columns_)
        if (column.encoding_calls_python()) return 0;
    return total;
}

#ifdef MRGRAPH_AVX2
// These two do what `encode_short_keys` does for a key of one column, four rows at a time. They
// return the number of rows that they have done.
MRGRAPH_AVX2 static size_t encode_short_texts(const char* bytes, const int32_t* offsets,
                                              int64_t last_safe, Fingerprints& chunk) {
    // This reverses the first seven bytes of each word, and leaves room for the tag above them.
    const __m256i reverse = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(6, 5, 4, 3, 2, 1, 0, -1, 14, 13, 12, 11, 10, 9, 8, -1));
    const __m256i ones = _mm256_set1_epi8(-1), tags = _mm256_set1_epi64x(uint64_t(tag::text) << 56);
    size_t row = 0, count = chunk.count;
    for (; row + 4 <= count && offsets[row + 3] <= last_safe; row += 4) {
        const int32_t* from = offsets + row;
        __m128i sizes = _mm_sub_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + 1)),
                                      _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
        sizes = _mm_min_epu32(sizes, _mm_set1_epi32(8));
        __m256i words = _mm256_setr_epi64x(load(bytes + from[0]), load(bytes + from[1]),
                                           load(bytes + from[2]), load(bytes + from[3]));
        __m256i beyond = _mm256_sllv_epi64(ones, _mm256_cvtepu32_epi64(_mm_slli_epi32(sizes, 3)));
        words = _mm256_andnot_si256(beyond, _mm256_sub_epi8(words, ones));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(chunk.words + row),
                            _mm256_or_si256(_mm256_shuffle_epi8(words, reverse), tags));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(chunk.sizes + row),
                         _mm_add_epi32(sizes, _mm_set1_epi32(1)));
    }
    return row;
}

// It stops at the first integers that are negative or too large to be short.
MRGRAPH_AVX2 static size_t encode_short_integers(const char* values, Fingerprints& chunk) {
    size_t row = 0, count = chunk.count;
    for (; row + 4 <= count; row += 4) {
        __m256i value = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(values + 8 * row));
        if (!_mm256_testz_si256(value, _mm256_set1_epi64x(~uint64_t(0) << 50))) break;
        value = _mm256_add_epi64(value, value);
        // A double's exponent gives the highest bit. Below 2^52, this makes the double exactly.
        const __m256d offset = _mm256_set1_pd(0x1p52);
        __m256i bits = _mm256_or_si256(_mm256_castpd_si256(offset) | 1, value);
        bits = _mm256_srli_epi64(_mm256_castpd_si256(_mm256_castsi256_pd(bits) - offset), 52);
        const __m256i extra_bits = (bits - 1023 + 5) & ~7;
        const __m256i words = _mm256_slli_epi64(extra_bits + tag::zero, 56) |
                              _mm256_sllv_epi64(value, 56 - extra_bits);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(chunk.words + row), words);
        const __m256i sizes = _mm256_permutevar8x32_epi32(
            _mm256_srli_epi64(extra_bits, 3) + 1, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(chunk.sizes + row),
                         _mm256_castsi256_si128(sizes));
    }
    return row;
}
#endif

size_t KeyColumn::encode_alone([[maybe_unused]] size_t start,
                               [[maybe_unused]] Fingerprints& chunk) const {
#ifdef MRGRAPH_AVX2
    if (kind_ == Kind::text && width_ == 4 && has_avx2())
        return encode_short_texts(bytes_, reinterpret_cast<const int32_t*>(values_) + start,
                                  bytes_end_ - bytes_ - 8, chunk);
    if (kind_ == Kind::integer && width_ == 8 && has_avx2())
        return encode_short_integers(values_ + 8 * start, chunk);
#endif
    return 0;
}

// Fills in the fingerprints and sizes of the short keys. A size over 8 marks a row that still needs
// the general encoder.
MRGRAPH_MULTIVERSION static void encode_short_keys(const std::vector<KeyColumn>& columns,
                                                   size_t start, Fingerprints& chunk) {
    const size_t count = chunk.count;
    const size_t done = columns.size() == 1 ? columns[0].encode_alone(start, chunk) : 0;
    for (const KeyColumn& column : columns) {
        bool has_short_form =
            column.with_short_encoder(&column == &columns.back(), [&](auto encode_short) {
                if (&column == &columns.front())
                    for (size_t row = done; row < count; ++row) {
                        ShortKey key = encode_short(start + row);
                        chunk.words[row] = key.word, chunk.sizes[row] = key.size;
                    }
                else
                    for (size_t row = 0; row < count; ++row) {
                        ShortKey key = encode_short(start + row);
                        chunk.words[row] |= key.word >> (8 * chunk.sizes[row] & 63);
                        chunk.sizes[row] += key.size;
                    }
            });
        if (!has_short_form) return void(std::fill_n(chunk.sizes, count, 9));
        if (column.has_nulls())
            for (size_t row = 0; row < count; ++row)
                chunk.sizes[row] += 9 * column.is_null(start + row);
    }
}

static uint64_t mixed(uint64_t hash, uint64_t word) {
    return fold_multiply(hash ^ word, 0xA0761D6478BD642F) + 0xE7037ED1A0B428DB;
}

// Encodes and fingerprints a key that is one long text, a word at a time. Returns false if the text
// is short, or lies too near the end of its buffer for that.
static bool fingerprint_text(const KeyColumn& column, size_t start, Fingerprints& chunk,
                             size_t row) {
    std::string_view text = column.bytes(start + row);
    if (text.size() < 8 || text.size() >> 31 || column.bytes_end() - text.end() < 8) return false;
    // The last word has the bytes that are left, and zeros. A word of only zeros is left out.
    const size_t words = text.size() / 8 + 1, last_bytes = text.size() % 8 + 1;
    chunk.starts[row] = chunk.encodings.size(), chunk.sizes[row] = 8 * words;
    uint8_t* out = chunk.encodings.extend(8 * words);
    uint64_t hash = 8 * words, word = (load(text.data()) + one_per_byte) << 8 | tag::text;
    for (size_t at = 8; at < 8 * words; at += 8) {
        std::memcpy(out + at - 8, &word, 8);
        hash = mixed(hash, word);
        word = load(text.data() + at - 1) + one_per_byte;
    }
    word &= ~uint64_t(0) >> (64 - 8 * last_bytes);
    std::memcpy(out + 8 * words - 8, &word, 8);
    chunk.words[row] = Fingerprints::long_prefix | mixed(hash, word);
    return true;
}

// Computes a row's fingerprint from its encoding, ignoring trailing words that are all zeros.
static void fingerprint_encoding(Fingerprints& chunk, size_t row) {
    const uint8_t* bytes = chunk.encodings.data() + chunk.starts[row];
    size_t size = chunk.sizes[row];
    while (size > 8 && load(bytes + size - 8) == 0) size -= 8;
    uint64_t hash = chunk.sizes[row] = size;
    for (size_t at = 0; at < size; at += 8) hash = mixed(hash, load(bytes + at));
    chunk.words[row] = size == 8 ? big_endian(load(bytes)) : Fingerprints::long_prefix | hash;
}

__attribute__((flatten)) void KeyColumns::fingerprint(size_t start, Fingerprints& chunk) const {
    size_t count = chunk.count = std::min(chunk.capacity, rows() - start);
    encode_short_keys(columns_, start, chunk);
    uint32_t all_sizes = 0;
    for (size_t row = 0; row < count; ++row) all_sizes |= chunk.sizes[row] - 1;
    chunk.has_long = all_sizes >= 8;
    if (!chunk.has_long) return;

    uint16_t pending[Fingerprints::capacity];
    size_t pending_count = 0;
    for (size_t row = 0; row < count; ++row) {
        pending[pending_count] = row;
        pending_count += chunk.sizes[row] > 8;
    }
    KeyWriter& out = chunk.encodings;
    out.truncate(0);
    if (const KeyColumn& column = columns_[0];
        columns_.size() == 1 && column.kind() == KeyColumn::Kind::text && !column.has_nulls()) {
        size_t others = 0;
        for (size_t next = 0; next < pending_count; ++next)
            if (!fingerprint_text(column, start, chunk, pending[next]))
                pending[others++] = pending[next];
        pending_count = others;
    }
    for (size_t next = 0; next < pending_count; ++next) {
        size_t row = pending[next], from = chunk.starts[row] = out.size();
        for (const KeyColumn& column : columns_) column.encode(start + row, out);
        out.word(0, -out.size() % 8);
        if (out.size() - from > UINT32_MAX)
            throw nb::value_error("an encoded key must be under 4 GiB");
        chunk.sizes[row] = out.size() - from;
    }
    // This is a separate pass, because loading a word that was just stored in pieces defeats store
    // forwarding and stalls the CPU.
    for (size_t next = 0; next < pending_count; ++next) fingerprint_encoding(chunk, pending[next]);
}

}  // namespace mrgraph
