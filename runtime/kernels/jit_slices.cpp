// Indexing text by characters, and converting it from and to code points, for compiled code.
#include "jit_text.hpp"

namespace mrgraph::jit {
namespace {

// A loop over the indices of a multibyte text takes quadratic time, so long walks fall back.
constexpr size_t longest_walk = 16384;

// Returns the position of the set bit that has `rank` set bits below it, which must exist.
size_t select_bit(Mask mask, size_t rank) {
    constexpr Mask ones = 0x0101010101010101, tops = ones << 7;
    // Counts the bytes of `totals` that are at most `limit`.
    auto count_up_to = [](Mask totals, size_t limit) {
        return ((((limit * ones | tops) - totals) & tops) >> 7) * ones >> 56;
    };
    Mask counts = mask - (mask >> 1 & 0x55 * ones);
    counts = (counts & 0x33 * ones) + (counts >> 2 & 0x33 * ones);
    Mask totals = ((counts + (counts >> 4)) & 0x0F * ones) * ones;
    size_t shift = 8 * count_up_to(totals, rank);
    Mask spread = (mask >> shift & 255) * ones & 0x8040201008040201;
    Mask bit_totals = ((spread + 0x7F * ones) >> 7 & ones) * ones;
    return shift + count_up_to(bit_totals, rank - (totals << 8 >> shift & 255));
}

// Returns the position `count` characters after `from`, or more than the size if there is none.
size_t walk_forward(Context* context, Text text, size_t from, size_t count, size_t limit) {
    if (count > text.size() - from) return text.size() + 1;
    if (count < 2 * vector_size && !(scan<32>(text.data + from, non_ascii) & low_bits(count)))
        return from + count;
    for (size_t at = from, left = count;; at += block_size) {
        // The padding counts as characters of one byte.
        Mask starts = scan(text.data + at, character_starts) | ~low_bits(text.size() - at);
        size_t found = popcount(starts);
        if (left < found) return at + select_bit(starts, left);
        left -= found;
        size_t walked = at + block_size - from;
        if (from + walked > text.size()) return text.size() + 1;
        if (walked > limit && walked != count - left) fall_back(context);
    }
}

// Returns the position `count` characters before `from`, or 0 if there is none. `count` is not 0.
size_t walk_backward(Context* context, Text text, size_t from, size_t count, size_t limit) {
    if (count >= from) return 0;
    if (count <= 32 && !(scan<32>(text.data + from - 32, non_ascii) >> (32 - count)))
        return from - count;
    for (size_t end = from, left = count;; end -= block_size) {
        size_t at = end - std::min(end, block_size);
        Mask starts = scan(text.data + at, character_starts) & low_bits(end - at);
        size_t found = popcount(starts);
        if (left <= found) return at + select_bit(starts, found - left);
        if (!at) return 0;
        left -= found;
        if (from - at > limit && from - at != count - left) fall_back(context);
    }
}

Text stride_characters(Context* context, Text text, size_t start, size_t count, int64_t step) {
    char* out = reserve(context, std::min(4 * count, text.size()));
    for (size_t at = walk_forward(context, text, 0, start, SIZE_MAX);;) {
        size_t size = element_size(text, at);
        store(out, load<uint32_t>(text.data + at));
        out += size;
        if (!--count) return commit_text(context, out, true);
        if (step == -1) at -= character_before(text.data + at).size;
        else if (step < 0) at = walk_backward(context, text, at, -step, SIZE_MAX);
        else at = walk_forward(context, text, at, step, SIZE_MAX);
    }
}

// Returns the size of the multibyte character at `at`, or 0 if it is malformed.
size_t checked_size(const char* at, size_t available) {
    constexpr Py_UCS4 smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    auto [code, size] = character_at(at);
    if (is_continuation(*at) || uint8_t(*at) > 0xF4 || size > available) return 0;
    for (size_t next = 1; next < size; ++next)
        if (!is_continuation(at[next])) return 0;
    return code < smallest[size] || code > 0x10FFFF || Py_UNICODE_IS_SURROGATE(code) ? 0 : size;
}

}  // namespace

Bounds strings::multibyte_bounds(Context* context, Text text, int64_t start, int64_t stop) {
    size_t size = text.size();
    auto position = [&](int64_t index) {
        return index < 0 ? walk_backward(context, text, size, -uint64_t(index), longest_walk)
                         : walk_forward(context, text, 0, index, longest_walk);
    };
    size_t from = start ? position(start) : 0;
    if (from > size || stop >= int64_t(size)) return {from, size};
    if (start < 0 || stop < start) return {from, std::min(position(stop), size)};
    return {from, std::min(walk_forward(context, text, from, stop - start, longest_walk), size)};
}

int64_t text_length(Context*, const char* s, int64_t s_meta) { return length_of({s, s_meta}); }
MRGRAPH_EXPORT(text_length);

Text text_slice(Context* context, const char* s, int64_t s_meta, int64_t start, int64_t stop) {
    Text text{s, s_meta};
    auto [from, to] = bounds_of(context, text, start, stop);
    Text part = part_of(text, std::min(from, to), to);
    // A short slice is often ASCII, and one vector shows it.
    if (part.may_be_multibyte())
        part.meta -= first_bit(sign_bits(load(part.data)) | 1 << vector_size) >= part.size();
    return part;
}
MRGRAPH_EXPORT(text_slice);

MRGRAPH_MULTIVERSION
Text text_stride(Context* context, const char* s, int64_t s_meta, int64_t start, int64_t count,
                 int64_t step) {
    if (count <= 0) return Text::of(s, 0, false);
    if (!is_ascii({s, s_meta})) return stride_characters(context, {s, s_meta}, start, count, step);
    char* out = reserve(context, count);
    if (step == -1) {
        using Halves = uint64_t __attribute__((vector_size(16)));
        const char* end = s + start + 1;
        for (int64_t at = 0; at < count; at += vector_size)
            store(out + at, Halves{__builtin_bswap64(load<uint64_t>(end - at - 8)),
                                   __builtin_bswap64(load<uint64_t>(end - at - 16))});
    } else {
        for (int64_t at = 0; at < count; ++at) out[at] = s[start + at * step];
    }
    return commit_text(context, out + count, false);
}
MRGRAPH_EXPORT(text_stride);

int64_t text_ord(Context* context, const char* s, int64_t s_meta) {
    size_t size = Text{s, s_meta}.size();
    if (size == 1) return uint8_t(*s);
    Character character = character_at(s);
    if (character.size != size) fall_back(context);
    return character.code;
}
MRGRAPH_EXPORT(text_ord);

Text text_chr(Context* context, int64_t code) {
    if (uint64_t(code) > 0x10FFFF || Py_UNICODE_IS_SURROGATE(code)) fall_back(context);
    char* out = reserve(context, 4);
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t at = size - 1; at; --at, code >>= 6) out[at] = char(0x80 | (code & 63));
    out[0] = char(size == 1 ? code : 0xFF00 >> size | code);
    return commit_text(context, out + size, size > 1);
}
MRGRAPH_EXPORT(text_chr);

Text text_decode(Context* context, const char* bytes, int64_t bytes_meta) {
    size_t size = Text{bytes, bytes_meta}.size(), checked = 0;
    for (size_t at = 0; at < size; at = std::max(at + block_size, checked))
        for (Mask mask = scan(bytes + at, non_ascii) & low_bits(size - at); mask;) {
            size_t bit = first_bit(mask), width = checked_size(bytes + at + bit, size - at - bit);
            if (!width) fall_back(context);
            mask &= ~(low_bits(width) << bit);
            checked = at + bit + width;
        }
    return Text::of(bytes, size, checked != 0);
}
MRGRAPH_EXPORT(text_decode);

}  // namespace mrgraph::jit
