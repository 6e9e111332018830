// Substring search in linear time. A vector test of the needle's first and last bytes picks the
// candidates. Valid UTF-8 can only match at the start of a character, so bytes are enough.
#pragma once

#include "jit_text.hpp"

namespace mrgraph::jit {
inline namespace strings {

constexpr size_t not_found = SIZE_MAX;

// Checking a candidate takes constant time for a needle up to this size.
constexpr size_t short_needle = 64;

// Returns the mask of the 64 positions from `from` at which the needle's two ends match.
inline Mask candidates_at(const char* from, Text needle) {
    ByteVector first = splat(needle.data[0]), last = splat(needle.data[needle.size() - 1]);
    const char* ends = from + needle.size() - 1;
    Mask mask = 0;
#pragma GCC unroll 4
    for (size_t part = 0; part < block_size; part += vector_size)
        mask |= sign_bits((load(from + part) == first) & (load(ends + part) == last)) << part;
    return mask;
}

// Calls `visit(position)` for each occurrence from the left, without overlaps, while it returns
// true. The needle must not be empty.
template <class Visit>
__attribute__((always_inline)) inline void for_each_occurrence(Text text, Text needle,
                                                               Visit visit) {
    size_t size = text.size(), width = needle.size();
    if (width == 1) {
        auto is_needle = [byte = splat(*needle.data)](ByteVector bytes) { return bytes == byte; };
        for (size_t at = 0; at < size; at += block_size)
            for (Mask mask = scan(text.data + at, is_needle) & low_bits(size - at); mask;
                 mask &= mask - 1)
                if (!visit(at + first_bit(mask))) return;
    } else if (width <= short_needle) {
        size_t next = 0;
        for (size_t at = 0; at + width <= size; at += block_size) {
            Mask mask = candidates_at(text.data + at, needle) & low_bits(size - width + 1 - at);
            for (; mask; mask &= mask - 1) {
                size_t position = at + first_bit(mask);
                if (position < next || !same_bytes(text.data + position, needle.data, width))
                    continue;
                if (!visit(position)) return;
                next = position + width;
            }
        }
    } else {
        for (size_t at = 0;; at += width) {
            const void* found = memmem(text.data + at, size - at, needle.data, width);
            if (!found) return;
            at = static_cast<const char*>(found) - text.data;
            if (!visit(at)) return;
        }
    }
}

// The needle must not be empty.
__attribute__((always_inline)) inline size_t find_first(Text text, Text needle) {
    size_t found = not_found;
    for_each_occurrence(text, needle, [&](size_t position) {
        found = position;
        return false;
    });
    return found;
}

// The needle must not be empty. The C library has no backward search, so this falls back when a
// long needle nearly matches so often that the time would not be linear.
inline size_t find_last(Context* context, Text text, Text needle) {
    size_t size = text.size(), width = needle.size(), compared = 0;
    for (ptrdiff_t end = size - width + 1; end > 0; end -= block_size) {
        size_t at = std::max<ptrdiff_t>(end - block_size, 0);
        for (Mask mask = candidates_at(text.data + at, needle) & low_bits(end - at); mask;) {
            size_t bit = last_bit(mask), same = mismatch(text.data + at + bit, needle.data, width);
            if (same >= width) return at + bit;
            compared += same;
            if (compared > short_needle * (size - at + block_size)) fall_back(context);
            mask ^= Mask(1) << bit;
        }
    }
    return not_found;
}

}  // namespace strings
}  // namespace mrgraph::jit
