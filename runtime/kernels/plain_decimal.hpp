// Parses a plain decimal, which has up to 16 characters after its sign and no exponent. It uses
// SSE2, and does not branch on the number's length or the position of its point.
#pragma once

#include "number_parser.hpp"

namespace mrgraph {

// This many bytes before the end of a field must be readable, even if the field is shorter.
constexpr size_t plain_max_length = 16;

// Returns false if the field is not a plain decimal, or if the build's target is not x86-64.
inline bool plain_decimal([[maybe_unused]] const char* start, [[maybe_unused]] const char* end,
                          [[maybe_unused]] char point, [[maybe_unused]] double& value) {
#if defined(__SSE2__) && defined(__x86_64__)
    static constexpr uint64_t ramp[] = {0, 0, ~uint64_t(0), ~uint64_t(0)};
    auto load = [](const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); };
    auto last = [&](size_t count) { return load(reinterpret_cast<const char*>(ramp) + count); };

    const bool negative = *start == '-';
    const size_t length = end - start - negative;
    if (length > plain_max_length) return false;
    __m128i text = _mm_and_si128(load(end - plain_max_length), last(length));
    __m128i digits = _mm_sub_epi8(text, _mm_set1_epi8('0'));
    __m128i is_digit = _mm_cmpeq_epi8(_mm_min_epu8(digits, _mm_set1_epi8(9)), digits);
    uint32_t digit_mask = _mm_movemask_epi8(is_digit);
    uint32_t point_mask = _mm_movemask_epi8(_mm_cmpeq_epi8(text, _mm_set1_epi8(point)));
    if ((digit_mask == 0) | (point_mask & (point_mask - 1)) |
        ((digit_mask | point_mask) != (0xFFFF0000u >> length & 0xFFFF)))
        return false;

    // The digits before the point shift by one byte to close its gap. Without a point, none moves.
    size_t fixed_digits = __builtin_clz(point_mask << 16 | 0x8000);
    digits = _mm_and_si128(digits, is_digit);
    digits = _mm_or_si128(_mm_and_si128(last(fixed_digits), digits),
                          _mm_andnot_si128(last(fixed_digits), _mm_slli_si128(digits, 1)));
    __m128i twos = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)), 8);
    __m128i fours = _mm_madd_epi16(twos, _mm_set1_epi32(1 << 16 | 100));
    uint64_t eights = _mm_cvtsi128_si64(
        _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10000)));
    // The result is rounded only once: either there are at most 15 digits, or the divisor is 1.
    constexpr double signs[] = {1, -1};
    int64_t mantissa = (eights & 0xFFFFFFFF) * 100'000'000 + (eights >> 32);
    value = double(mantissa) / powers_of_ten[fixed_digits % 16] * signs[negative];
    return true;
#else
    return false;
#endif
}

}  // namespace mrgraph
