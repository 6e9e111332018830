// A decimal of up to 16 characters with no exponent, parsed with no branch on its shape.
#pragma once

#include "number_parser.hpp"

namespace mrgraph {

// The bytes before a field's end that must be readable.
constexpr size_t plain_reach = 16;

// False if the field is anything else, or if this processor has no such instructions.
inline bool plain_decimal([[maybe_unused]] const char* start, [[maybe_unused]] const char* end,
                          [[maybe_unused]] char point, [[maybe_unused]] double& value) {
#if defined(__SSE2__) && defined(__x86_64__)
    static constexpr uint64_t ramp[] = {0, 0, ~uint64_t(0), ~uint64_t(0)};
    auto load = [](const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); };
    auto last = [&](size_t count) { return load(reinterpret_cast<const char*>(ramp) + count); };

    const bool negative = *start == '-';
    const size_t length = end - start - negative;
    if (length > plain_reach) return false;
    __m128i text = _mm_and_si128(load(end - plain_reach), last(length));
    __m128i digits = _mm_sub_epi8(text, _mm_set1_epi8('0'));
    __m128i is_digit = _mm_cmpeq_epi8(_mm_min_epu8(digits, _mm_set1_epi8(9)), digits);
    uint32_t figures = _mm_movemask_epi8(is_digit);
    uint32_t points = _mm_movemask_epi8(_mm_cmpeq_epi8(text, _mm_set1_epi8(point)));
    if ((figures == 0) | (points & (points - 1)) | ((figures | points) != (0xFFFF0000u >> length & 0xFFFF)))
        return false;

    // The digits before the point move up into its place. With no point, all stay.
    size_t staying = __builtin_clz(points << 16 | 0x8000);
    digits = _mm_and_si128(digits, is_digit);
    digits = _mm_or_si128(_mm_and_si128(last(staying), digits),
                          _mm_andnot_si128(last(staying), _mm_slli_si128(digits, 1)));
    __m128i twos = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)), 8);
    __m128i fours = _mm_madd_epi16(twos, _mm_set1_epi32(1 << 16 | 100));
    uint64_t eights =
        _mm_cvtsi128_si64(_mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10000)));
    // One rounding: either there are at most 15 digits, or the divisor is 1.
    constexpr double signs[] = {1, -1};
    int64_t mantissa = (eights & 0xFFFFFFFF) * 100'000'000 + (eights >> 32);
    value = double(mantissa) / powers_of_ten[staying % 16] * signs[negative];
    return true;
#else
    return false;
#endif
}

}  // namespace mrgraph
