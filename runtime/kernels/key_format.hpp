// The canonical key encoding. Equal values give equal bytes, bytes compare as values do, and no
// encoding is a prefix of another. So complementing reverses the order, several keys can stand end
// to end, and trailing zeros can be added or dropped without making two keys equal.
//
//   number  [tag, length and top bits][rest of 2 * whole + has_fraction] [fraction]
//           A negative number is the complement of its magnitude.
//   fraction  [2 * bits of the largest double not above it + has_rest] [rest, as a continued
//           fraction: numbers' whole parts, every other one complemented]
//   text    [tag][each UTF-8 byte + 1][0]
//   bytes   [tag][bytes, with 0 as 1 1 and 1 as 1 2][0]
//   tuple   [tag][members][0]
//   moment  [tag][seconds][nanoseconds], and a date is [tag][days]
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>

#include "module.hpp"

namespace mrgraph {

using uint128 = unsigned __int128;

// No encoding starts with 0x00, 0x01 or 0xFF, so `null` stays last among complemented keys.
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

// A mask of the first `count` bytes of a big-endian word, for counts up to 8.
inline uint64_t first_bytes(size_t count) {
    static constexpr uint64_t all = ~uint64_t(0),
                              masks[] = {0,         all << 56, all << 48, all << 40, all << 32,
                                         all << 24, all << 16, all << 8,  all};
    return masks[count];
}

// An encoding of `size` bytes, which fill `word` from the top if there are at most 8.
struct Head {
    uint64_t word;
    uint32_t size;
};

inline Head magnitude_head(uint64_t doubled) {
    uint32_t extra = (63 - __builtin_clzll(doubled | 1) + 5) / 8;  // The tag holds three bits.
    uint64_t first = uint64_t(tag::zero + 8 * extra) << 56;
    return {first | doubled << ((56 - 8 * extra) & 63), extra + 1};
}

inline Head integer_head(int64_t value) {
    uint64_t sign = value >> 63, magnitude = (value ^ sign) - sign;
    if (magnitude >> 58) return {0, 9};
    Head head = magnitude_head(2 * magnitude);
    return {head.word ^ sign << (-8 * head.size & 63), head.size};
}

// Valid UTF-8 has no byte 0xFF, so adding this to a word carries nothing.
constexpr uint64_t one_each = 0x0101010101010101;

// Encodings end to end. There is always room to read or write a word past the end.
class KeyWriter {
public:
    // Whole parts below this have a short form. Larger ones are left to the Python encoder.
    static constexpr uint128 whole_limit = uint128(1) << 66;

    size_t size() const { return size_; }
    const uint8_t* data() const { return bytes_.get(); }
    void truncate(size_t size) { size_ = size; }

    void byte(uint8_t value) {
        *room(1) = value;
        ++size_;
    }

    void word(uint64_t value, size_t size = 8) {
        value = big_endian(value);
        std::memcpy(room(8), &value, 8);
        size_ += size;
    }

    void raw(std::string_view bytes) {
        std::memcpy(room(bytes.size()), bytes.data(), bytes.size());
        size_ += bytes.size();
    }

    void complement_from(size_t start) {
        for (uint8_t *at = bytes_.get() + start, *end = bytes_.get() + size_; at < end; ++at)
            *at = ~*at;
    }

    void whole(uint128 value, bool has_fraction = false) {
        uint128 doubled = 2 * value + has_fraction;
        if (doubled >> 59) {
            byte(tag::zero + 64 + uint8_t(doubled >> 64));
            word(uint64_t(doubled));
        } else {
            Head head = magnitude_head(doubled);
            word(head.word, head.size);
        }
    }

    void integer(int64_t value) {
        Head head = integer_head(value);
        if (head.size <= 8) return word(head.word, head.size);
        size_t start = size_;
        whole(value < 0 ? -uint64_t(value) : value);
        if (value < 0) complement_from(start);
    }

    // These two write nothing and return false if the whole part is past the limit.
    bool real(double value);
    bool ratio(__int128 numerator, uint64_t denominator);

    // Memory may be read up to `readable`, which is at or past the end of the text.
    void text(std::string_view value, const char* readable) {
        uint8_t* out = room(value.size() + 2);
        *out++ = tag::text;
        size_t at = 0;
        if (size_t(readable - value.data()) >= value.size() + 8)
            for (; at < value.size(); at += 8) {
                uint64_t shifted = load(value.data() + at) + one_each;
                std::memcpy(out + at, &shifted, 8);
            }
        for (; at < value.size(); ++at) out[at] = value[at] + 1;
        out[value.size()] = 0;
        size_ += value.size() + 2;
    }

    void binary(std::string_view value);
    void moment(uint8_t kind, int64_t ticks, int64_t ticks_per_second);

    // `rare(value, depth)` returns the encoding of any value that this does not know.
    void object(PyObject* value, nb::handle rare, int depth = 0);

private:
    uint8_t* room(size_t more) {
        if (size_ + more + 8 > capacity_) grow(more);
        return bytes_.get() + size_;
    }

    void grow(size_t more);
    bool common_object(PyObject* value, nb::handle rare, int depth);

    std::unique_ptr<uint8_t[]> bytes_;
    size_t size_ = 0, capacity_ = 0;
};

}  // namespace mrgraph
