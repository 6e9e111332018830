// Tests on 64 bytes at a time, each giving a mask with bit i for byte i.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "module.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace mrgraph {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "masks are taken in little-endian order");

using Mask = uint64_t;
constexpr size_t stride = 64;

// The compiler's own vectors: SSE2 on x86, NEON on ARM, plain integers elsewhere.
// Lanes are signed, so bytes past ASCII are negative.
using Lanes = signed char __attribute__((vector_size(16)));

inline Mask top_bits(Lanes lanes) {
#ifdef __SSE2__
    return _mm_movemask_epi8(__m128i(lanes));
#else
    uint64_t halves[2];
    std::memcpy(halves, &lanes, sizeof lanes);
    auto gather = [](uint64_t half) { return (half & 0x8080808080808080) * 0x2040810204081 >> 56; };
    return gather(halves[0]) | gather(halves[1]) << 8;
#endif
}

// The bytes of text[at, at + 64) whose lane `test` makes negative. Bits past the end are 0.
template <class Test>
inline Mask mask_of(std::string_view text, size_t at, Test test) {
    auto scan = [&](const char* bytes) {
        Mask mask = 0;
        for (size_t part = 0; part < stride; part += sizeof(Lanes)) {
            Lanes lanes;
            std::memcpy(&lanes, bytes + part, sizeof lanes);
            mask |= top_bits(Lanes(test(lanes))) << part;
        }
        return mask;
    };
    size_t left = text.size() - at;
    if (__builtin_expect(left >= stride, 1)) return scan(text.data() + at);
    char padded[stride] = {};
    std::memcpy(padded, text.data() + at, left);
    return scan(padded) & ((Mask(1) << left) - 1);
}

// Calls `visit(position)`, in order, for each byte that passes `test`.
template <class Test, class Visit>
inline void for_each_byte(std::string_view text, Test test, Visit visit) {
    for (size_t at = 0; at < text.size(); at += stride)
        for (Mask mask = mask_of(text, at, test); mask; mask &= mask - 1)
            visit(at + __builtin_ctzll(mask));
}

// Baseline x86 has no instruction for this, and the builtin would be a library call.
inline size_t count_bits(Mask mask) {
    mask -= mask >> 1 & 0x5555555555555555;
    mask = (mask & 0x3333333333333333) + (mask >> 2 & 0x3333333333333333);
    return ((mask + (mask >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56;
}

// Any buffer of bytes. Positions in it must fit the 32-bit offsets of an Arrow column.
inline std::string_view text_of(const In<uint8_t>& bytes) {
    if (bytes.size() >= INT32_MAX) throw nb::value_error("a block of text must be under 2 GiB");
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace mrgraph
