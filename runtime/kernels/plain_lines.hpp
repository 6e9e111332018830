// Parses short lines of plain decimals with AVX2. A plain decimal has up to 16 characters after its
// sign, and no exponent. Nothing branches on a number's length, its sign or the place of its point.
#pragma once

#include <vector>

#include "number_parser.hpp"
#include "simd.hpp"

#ifdef MRGRAPH_AVX2
namespace mrgraph {
namespace plain_lines {

constexpr size_t max_length = 16, lengths = max_length + 1;

// Both tables are indexed by a field's length after its sign, times `lengths`, plus the number of
// characters after its last point. Where that number is not below the length, there is no point.
struct Tables {
    // Moves the field's characters, less the point, to the end of 16 bytes, with zeros before them.
    alignas(16) int8_t shuffles[lengths * lengths][16];
    // Each entry is a pair, of which the second is for a negative number.
    double divisors[2 * lengths * lengths];
};

inline constexpr Tables tables = [] {
    Tables made{};
    for (size_t length = 0; length < lengths; ++length) {
        for (size_t decimals = 0; decimals < lengths; ++decimals) {
            const size_t entry = length * lengths + decimals;
            const bool has_point = decimals < length;
            for (size_t digit = 0; digit < 16; ++digit) {
                size_t from_end = digit + (has_point && digit >= decimals);
                made.shuffles[entry][15 - digit] = from_end < length ? int8_t(15 - from_end) : -1;
            }
            // A field without digits keeps its last character, and is then seen to be no number.
            if (length == has_point) made.shuffles[entry][15] = 15;
            made.divisors[2 * entry] = has_point ? powers_of_ten[decimals] : 1;
            made.divisors[2 * entry + 1] = -made.divisors[2 * entry];
        }
    }
    return made;
}();

MRGRAPH_AVX2 inline Mask equal_bytes(const char* block, char wanted) {
    const __m256i *halves = reinterpret_cast<const __m256i*>(block), all = _mm256_set1_epi8(wanted);
    uint32_t low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves), all));
    uint32_t high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves + 1), all));
    return low | Mask(high) << 32;
}

// The fields of some consecutive lines. They are all found before any is converted, because the CPU
// overlaps two short chains of dependent instructions much better than one long one.
struct Chunk {
    static constexpr size_t max_rows = 32, max_fields = block_size / 2;

    struct Field {
        // The end counts from the chunk's start. The entry is doubled, and odd for a minus sign.
        uint16_t end, entry;
    };

    // There is room to pad a column to a multiple of four rows.
    Field fields[max_fields][max_rows + 4];
    uint16_t line_starts[max_rows + 1];
};

// Returns the number of lines that it has split. It stops at one that is too long or too short.
// If it were inlined, its loop would run out of registers.
MRGRAPH_AVX2 __attribute__((noinline)) inline size_t find_fields(
    std::string_view text, char point, size_t field_count, Chunk& __restrict chunk) {
    size_t row = 0, at = 0;
    for (; row < Chunk::max_rows && at + block_size <= text.size(); ++row) {
        chunk.line_starts[row] = at;
        const char* line = text.data() + at;
        const Mask newlines = equal_bytes(line, '\n'), points = equal_bytes(line, point);
        const Mask blanks = equal_bytes(line, ' ') | equal_bytes(line, '\t');
        const Mask inside = ~(blanks | newlines) & (newlines - 1);
        Mask starts = inside & ~(inside << 1), ends = ~inside & inside << 1;
        if (!newlines || size_t(__builtin_popcountll(starts)) < field_count) return row;
        for (size_t field = 0; field < field_count; ++field) {
            const size_t start = _tzcnt_u64(starts), end = _tzcnt_u64(ends);
            starts = _blsr_u64(starts), ends = _blsr_u64(ends);
            const size_t negative = line[start] == '-', length = end - start - negative;
            if (__builtin_expect(length > max_length, 0)) return row;
            const size_t decimals =
                _lzcnt_u64(points << (-end & 63) | Mask(1) << (63 - max_length));
            chunk.fields[field][row] = {uint16_t(at + end),
                                        uint16_t(2 * (length * lengths + decimals) + negative)};
        }
        at += _tzcnt_u64(newlines) + 1;
    }
    chunk.line_starts[row] = at;
    return row;
}

// Returns the digits of two fields. Any other character has a value above 9.
MRGRAPH_AVX2 inline __m256i digits_of(const char* text, Chunk::Field low, Chunk::Field high) {
    auto place = [](const void* from) { return static_cast<const __m128i*>(from); };
    __m256i bytes = _mm256_loadu2_m128i(place(text + high.end - 16), place(text + low.end - 16));
    return _mm256_shuffle_epi8(_mm256_sub_epi8(bytes, _mm256_set1_epi8('0')),
                               _mm256_loadu2_m128i(place(tables.shuffles[high.entry / 2]),
                                                   place(tables.shuffles[low.entry / 2])));
}

MRGRAPH_AVX2 inline uint32_t non_digits(__m256i digits) {
    return _mm256_movemask_epi8(_mm256_adds_epu8(digits, _mm256_set1_epi8(127 - 9)));
}

// Turns each four digits into their number.
MRGRAPH_AVX2 inline __m256i fours_of(__m256i digits) {
    return _mm256_madd_epi16(_mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10)),
                             _mm256_set1_epi32(1 << 16 | 100));
}

// Converts a column, four rows at a time. Returns the number of rows before the first bad one.
MRGRAPH_AVX2 inline size_t convert(const char* text, Chunk::Field* fields, size_t rows,
                                   double* __restrict values) {
    std::fill_n(fields + rows, 3, fields[0]);
    for (size_t row = 0; row < rows; row += 4, fields += 4) {
        const __m256i even = digits_of(text, fields[0], fields[2]),
                      odd = digits_of(text, fields[1], fields[3]);
        __m256i eights = _mm256_madd_epi16(_mm256_packs_epi32(fours_of(even), fours_of(odd)),
                                           _mm256_set1_epi32(1 << 16 | 10000));
        eights = _mm256_permutevar8x32_epi32(eights, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
        // The product is exact, and the result is rounded only once: either there are at most 15
        // digits, and the sum is exact too, or the divisor is 1.
        __m256d mantissas = _mm256_cvtepi32_pd(_mm256_castsi256_si128(eights)) * 1e8 +
                            _mm256_cvtepi32_pd(_mm256_extracti128_si256(eights, 1));
        const double* divisors = tables.divisors;
        _mm256_storeu_pd(values + row,
                         mantissas / __m256d{divisors[fields[0].entry], divisors[fields[1].entry],
                                             divisors[fields[2].entry], divisors[fields[3].entry]});
        if (__builtin_expect(non_digits(_mm256_max_epu8(even, odd)), 0)) {
            const uint32_t bad[] = {non_digits(even), non_digits(odd)};
            for (size_t step = 0;; ++step)
                if (bad[step % 2] >> step / 2 * 16 & 0xFFFF) return row + step;
        }
    }
    return rows;
}

// Parses lines of under 64 bytes from `at` on, and returns the start of the first line that it
// cannot parse. A null output skips its field.
MRGRAPH_AVX2 inline size_t parse(std::string_view text, size_t at, char point,
                                 const std::vector<double*>& outputs, size_t& rows) {
    Chunk chunk;
    double values[Chunk::max_rows];
    // A field is read together with the bytes before it.
    for (size_t count = Chunk::max_rows; count == Chunk::max_rows && at >= max_length;) {
        count = find_fields({text.data() + at, text.size() - at}, point, outputs.size(), chunk);
        for (size_t field = 0; count && field < outputs.size(); ++field) {
            count = convert(text.data() + at, chunk.fields[field], count, values);
            if (outputs[field]) std::copy_n(values, count, outputs[field] + rows);
        }
        rows += count, at += chunk.line_starts[count];
    }
    return at;
}

}  // namespace plain_lines
}  // namespace mrgraph
#endif
