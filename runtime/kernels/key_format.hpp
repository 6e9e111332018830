// The canonical key encoding, which serves hashing, equality and sorting.
//
// Equal values have equal encodings, encodings compare bytewise as their values do, and no encoding
// is a prefix of another. So inverting the bits reverses the order, the encodings of several
// columns can be concatenated, and adding or dropping trailing zeros never makes two keys equal.
//
//   number    [tag, length and top bits][other bits of 2 * integer part + has_fraction][fraction]
//             A negative number is the bitwise complement of its magnitude's encoding.
//   fraction  [2 * bits of the largest double not above it + has_remainder][remainder]
//             The remainder is a continued fraction. Its terms are encoded like integer parts,
//             and every other one is complemented.
//   text      [tag][each UTF-8 byte + 1][0]
//   bytes     [tag][the bytes, with 0 escaped as 1 1 and 1 as 1 2][0]
//   tuple     [tag][elements][0]
//   temporal  [tag][seconds][nanoseconds], for a timestamp, a time of day or a duration
//   date      [tag][days]
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>

#include "module.hpp"

namespace mrgraph {

using uint128 = unsigned __int128;

// No encoding starts with 0x00, 0x01 or 0xFF, so `null` also sorts after all complemented keys.
namespace tag {
constexpr uint8_t zero = 0x80, huge = 0xC8, infinity = 0xC9, nan = 0xCA, complex = 0xCB,
                  text = 0xD0, bytes = 0xD1, date = 0xD2, naive = 0xD3, aware = 0xD4, time = 0xD5,
                  duration = 0xD6, tuple = 0xD7, set = 0xD8, instance = 0xD9, null = 0xFE;
}

inline uint64_t load(const void* from) {
    uint64_t word;
    std::memcpy(&word, from, sizeof word);
    return word;
}

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys need a little-endian machine");
inline uint64_t big_endian(uint64_t word) { return __builtin_bswap64(word); }

// Returns a mask of the first `count` bytes of a big-endian word. `count` is at most 8.
inline uint64_t leading_bytes_mask(size_t count) {
    static constexpr uint64_t all = ~uint64_t(0),
                              masks[] = {0,         all << 56, all << 48, all << 40, all << 32,
                                         all << 24, all << 16, all << 8,  all};
    return masks[count];
}

// An encoding held in one word, starting at its most significant byte. If `size` is over 8, the
// encoding does not fit and `word` is meaningless.
struct ShortKey {
    uint64_t word;
    uint32_t size;
};

inline ShortKey short_magnitude(uint64_t doubled) {
    uint32_t extra = (63 - __builtin_clzll(doubled | 1) + 5) / 8;  // The tag holds three bits.
    uint64_t first = uint64_t(tag::zero + 8 * extra) << 56;
    return {first | doubled << ((56 - 8 * extra) & 63), extra + 1};
}

inline ShortKey short_integer(int64_t value) {
    uint64_t sign = value >> 63, magnitude = (value ^ sign) - sign;
    if (magnitude >> 58) return {0, 9};
    ShortKey key = short_magnitude(2 * magnitude);
    return {key.word ^ sign << (-8 * key.size & 63), key.size};
}

// Valid UTF-8 has no byte 0xFF, so adding this to a word of text never carries between bytes.
constexpr uint64_t one_per_byte = 0x0101010101010101;

// A growable buffer that encodings are appended to. It always has room to read or write one word
// past the end. Only `object` needs the GIL.
class KeyWriter {
public:
    // Integer parts below this limit are encoded here. Larger ones go to the fallback encoder.
    static constexpr uint128 integer_part_limit = uint128(1) << 66;

    size_t size() const { return size_; }
    const uint8_t* data() const { return bytes_.get(); }
    void truncate(size_t size) { size_ = size; }

    void byte(uint8_t value) {
        *ensure_capacity(1) = value;
        ++size_;
    }

    void word(uint64_t value, size_t size = 8) {
        value = big_endian(value);
        std::memcpy(ensure_capacity(8), &value, 8);
        size_ += size;
    }

    // Returns the place of `size` more bytes, which the caller writes.
    uint8_t* extend(size_t size) {
        uint8_t* place = ensure_capacity(size);
        size_ += size;
        return place;
    }

    void raw(std::string_view bytes) {
        std::memcpy(ensure_capacity(bytes.size()), bytes.data(), bytes.size());
        size_ += bytes.size();
    }

    void complement_from(size_t start) {
        for (uint8_t *at = bytes_.get() + start, *end = bytes_.get() + size_; at < end; ++at)
            *at = ~*at;
    }

    void integer_part(uint128 value, bool has_fraction = false) {
        uint128 doubled = 2 * value + has_fraction;
        if (doubled >> 59) {
            byte(tag::zero + 64 + uint8_t(doubled >> 64));
            word(uint64_t(doubled));
        } else {
            ShortKey key = short_magnitude(doubled);
            word(key.word, key.size);
        }
    }

    void integer(int64_t value) {
        ShortKey key = short_integer(value);
        if (key.size <= 8) return word(key.word, key.size);
        size_t start = size_;
        integer_part(value < 0 ? -uint64_t(value) : value);
        if (value < 0) complement_from(start);
    }

    // These two write nothing and return false if the integer part is not below the limit.
    bool real(double value);
    bool ratio(__int128 numerator, uint64_t denominator);

    // This may read memory up to `readable`, which is at or past the end of the text.
    void text(std::string_view value, const char* readable) {
        uint8_t* out = ensure_capacity(value.size() + 2);
        *out++ = tag::text;
        size_t at = 0;
        if (size_t(readable - value.data()) >= value.size() + 8)
            for (; at < value.size(); at += 8) {
                uint64_t shifted = load(value.data() + at) + one_per_byte;
                std::memcpy(out + at, &shifted, 8);
            }
        for (; at < value.size(); ++at) out[at] = value[at] + 1;
        out[value.size()] = 0;
        size_ += value.size() + 2;
    }

    void binary(std::string_view value);
    void temporal(uint8_t kind, int64_t ticks, int64_t ticks_per_second);

    // Encodes a Python object. The fallback encoder is a Python function: `fallback(value, depth)`
    // returns the encoding of any value that this class cannot encode.
    void object(PyObject* value, nb::handle fallback, int depth = 0);

private:
    uint8_t* ensure_capacity(size_t extra_bytes) {
        if (size_ + extra_bytes + 8 > capacity_) grow(extra_bytes);
        return bytes_.get() + size_;
    }

    void grow(size_t extra_bytes);
    bool try_builtin(PyObject* value, nb::handle fallback, int depth);

    std::unique_ptr<uint8_t[]> bytes_;
    size_t size_ = 0, capacity_ = 0;
};

}  // namespace mrgraph
