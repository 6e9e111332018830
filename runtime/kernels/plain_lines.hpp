// Parses lines of plain decimals with AVX2, if the fields to read lie in a line's first 63 bytes.
// A plain decimal has up to 16 characters after its sign, and no exponent. Nothing branches on a
// number's length, its sign or the place of its point.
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

constexpr size_t chunk_rows = 64, exponent_bias = 127;

// Four lanes, which each belong to one line.
using Lanes = uint64_t __attribute__((vector_size(32)));

MRGRAPH_AVX2 inline Lanes load_lanes(const uint64_t* from) {
    return Lanes(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

template <class... Chars>
MRGRAPH_AVX2 inline Mask bytes_among(const char* block, Chars... wanted) {
    const __m256i* halves = reinterpret_cast<const __m256i*>(block);
    __m256i low = _mm256_loadu_si256(halves), high = _mm256_loadu_si256(halves + 1);
    low = (_mm256_cmpeq_epi8(low, _mm256_set1_epi8(wanted)) | ...);
    high = (_mm256_cmpeq_epi8(high, _mm256_set1_epi8(wanted)) | ...);
    return uint32_t(_mm256_movemask_epi8(low)) | Mask(_mm256_movemask_epi8(high)) << 32;
}

// Returns the position of each lane's one set bit plus `exponent_bias`, or 0 if it has none. That
// is the lane's exponent as a float. With several set bits, the result is some number below 512.
MRGRAPH_AVX2 inline Lanes biased_positions(Lanes bits) {
    constexpr __m256 weights = {1, 0x1p32, 1, 0x1p32, 1, 0x1p32, 1, 0x1p32};
    __m256i halves = _mm256_castps_si256(_mm256_cvtepi32_ps(__m256i(bits)) * weights);
    __m256i exponents = _mm256_srli_epi32(_mm256_slli_epi32(halves, 1), 24);
    return Lanes(_mm256_sad_epu8(exponents, _mm256_setzero_si256()));
}

struct Field {
    // The end counts from the chunk's start. The entry is doubled, and odd for a minus sign.
    uint32_t end, entry;
};

// Some consecutive lines. Each stage of the work is done for all of them before the next, because
// the CPU overlaps short chains of dependent instructions much better than long ones.
class Chunk {
public:
    // Finds up to `max_rows` lines, and returns their number.
    MRGRAPH_AVX2 size_t find_lines(std::string_view text, size_t max_rows) {
        // A whole block must be readable from the start of each line.
        const size_t stop = text.size() - std::min(text.size(), 2 * block_size);
        size_t count = line_starts_[0] = 0;
        for (size_t at = 0; count < max_rows && at < stop; at += block_size) {
            Mask newlines = bytes_among(text.data() + at, '\n');
            uint64_t* next = line_starts_ + count + 1;
            count += __builtin_popcountll(newlines);
            // Surplus entries cost less than a branch on the number of lines, and are overwritten.
            do {
                for (size_t step = 0; step < 3; ++step, newlines &= newlines - 1)
                    *next++ = at + _tzcnt_u64(newlines) + 1;
            } while (newlines);
        }
        return std::min(count, max_rows);
    }

    size_t line_start(size_t row) const { return line_starts_[row]; }

    // Marks the characters in the first block of each line.
    MRGRAPH_AVX2 void classify(const char* __restrict text, size_t rows, char point) {
        for (size_t row = 0; row < rows; ++row) {
            const char* line = text + line_starts_[row];
            const Mask blanks = bytes_among(line, ' ', '\t'), points = bytes_among(line, point),
                       minuses = bytes_among(line, '-');
            const size_t size = line_starts_[row + 1] - line_starts_[row] - 1;
            unread_[row] = _bzhi_u64(~blanks, std::min(size, block_size));
            points_[row] = points, minuses_[row] = minuses;
        }
        for (size_t row = rows; row % 4; ++row)
            unread_[row] = points_[row] = minuses_[row] = line_starts_[row + 1] = 0;
    }

    // Finds the next field of each line. One that is missing, is too long or does not end in the
    // line's first block is given as the line's newline, which is then seen to be no number.
    MRGRAPH_AVX2 void next_fields(size_t rows, Field* __restrict fields) {
        for (size_t row = 0; row < rows; row += 4) {
            const Lanes unread = load_lanes(unread_ + row), first = unread & -unread;
            // The carry runs through the field, and stops at its end.
            const Lanes carried = unread + first, rest = unread & carried;
            std::memcpy(unread_ + row, &rest, sizeof rest);
            const Lanes end = biased_positions(carried ^ rest);
            const Lanes point = biased_positions((unread ^ rest) & load_lanes(points_ + row));
            const Lanes negative = Lanes((first & load_lanes(minuses_ + row)) == 0) + 1;
            const Lanes length = end - biased_positions(first) - negative;
            // Of two points, at most one is left out of the digits, so the field is refused.
            const auto decimals = Lanes(
                _mm256_min_epu32(__m256i(end - point - 1), _mm256_set1_epi64x(max_length)));
            const Lanes entry = 2 * (length * lengths + decimals) + negative;
            const Lanes starts = load_lanes(line_starts_ + row);
            const Lanes found = (starts + end - exponent_bias) | entry << 32;
            const Lanes chosen =
                (length - 1) / max_length == 0 ? found : load_lanes(line_starts_ + row + 1);
            std::memcpy(fields + row, &chosen, sizeof chosen);
        }
    }

private:
    // The last block may have a line for each of its bytes.
    uint64_t line_starts_[chunk_rows + block_size + 4];
    // For each line, the characters of the fields that have yet to be read.
    Mask unread_[chunk_rows];
    Mask points_[chunk_rows], minuses_[chunk_rows];
};

// Returns the digits of two fields. Any other character has a value above 9.
MRGRAPH_AVX2 inline __m256i digits_of(const char* text, Field low, Field high) {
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
MRGRAPH_AVX2 inline size_t convert(const char* text, Field* fields, size_t rows,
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

// Parses lines from `at` on, and returns the start of the first line that it cannot parse. A null
// output skips its field. The others have room for `capacity` rows.
MRGRAPH_AVX2 inline size_t parse(std::string_view text, size_t at, char point,
                                 const std::vector<double*>& outputs, size_t capacity,
                                 size_t& rows) {
    Chunk chunk;
    Field fields[chunk_rows + 4];
    double values[chunk_rows];
    // A field is read together with the bytes before it.
    for (size_t count = chunk_rows; count == chunk_rows && at >= max_length;) {
        count = chunk.find_lines(text.substr(at), std::min(chunk_rows, capacity - rows));
        chunk.classify(text.data() + at, count, point);
        for (size_t field = 0; count && field < outputs.size(); ++field) {
            chunk.next_fields(count, fields);
            count = convert(text.data() + at, fields, count, values);
            if (outputs[field]) std::copy_n(values, count, outputs[field] + rows);
        }
        rows += count, at += chunk.line_start(count);
    }
    return at;
}

}  // namespace plain_lines
}  // namespace mrgraph
#endif
