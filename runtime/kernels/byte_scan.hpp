// SIMD scanning of text in blocks of 64 bytes. A test on a block gives a bitmask, in which bit i is
// the result for byte i.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "module.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace mrgraph {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "byte masks need a little-endian machine");

using Mask = uint64_t;
constexpr size_t block_size = 64;

// The compiler's vector extension, which becomes SSE2 on x86, NEON on ARM and scalar code
// elsewhere. The lanes are signed, so non-ASCII bytes are negative.
using ByteVector = signed char __attribute__((vector_size(16)));

inline Mask sign_bits(ByteVector vector) {
#ifdef __SSE2__
    return _mm_movemask_epi8(__m128i(vector));
#else
    uint64_t halves[2];
    std::memcpy(halves, &vector, sizeof vector);
    auto gather = [](uint64_t half) { return (half & 0x8080808080808080) * 0x2040810204081 >> 56; };
    return gather(halves[0]) | gather(halves[1]) << 8;
#endif
}

// Returns the mask of the bytes in text[at, at + 64) for which `test` gives a negative lane. Bits
// past the end of the text are 0.
template <class Test>
inline Mask match_mask(std::string_view text, size_t at, Test test) {
    auto scan = [&](const char* bytes) {
        Mask mask = 0;
        for (size_t part = 0; part < block_size; part += sizeof(ByteVector)) {
            ByteVector vector;
            std::memcpy(&vector, bytes + part, sizeof vector);
            mask |= sign_bits(ByteVector(test(vector))) << part;
        }
        return mask;
    };
    size_t remaining = text.size() - at;
    if (__builtin_expect(remaining >= block_size, 1)) return scan(text.data() + at);
    char padded[block_size] = {};
    std::memcpy(padded, text.data() + at, remaining);
    return scan(padded) & ((Mask(1) << remaining) - 1);
}

// Calls `visit(position)`, in order, for each byte that passes `test`.
template <class Test, class Visit>
inline void for_each_match(std::string_view text, Test test, Visit visit) {
    for (size_t at = 0; at < text.size(); at += block_size)
        for (Mask mask = match_mask(text, at, test); mask; mask &= mask - 1)
            visit(at + __builtin_ctzll(mask));
}

// Baseline x86-64 has no popcount instruction, so the builtin would be a library call.
inline size_t popcount(Mask mask) {
    mask -= mask >> 1 & 0x5555555555555555;
    mask = (mask & 0x3333333333333333) + (mask >> 2 & 0x3333333333333333);
    return ((mask + (mask >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56;
}

// Views a byte buffer as text. Positions in it must fit the 32-bit offsets of an Arrow column.
inline std::string_view text_of(const In<uint8_t>& bytes) {
    if (bytes.size() >= INT32_MAX) throw nb::value_error("a block of text must be under 2 GiB");
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace mrgraph
