// Concatenating, repeating and padding text, for compiled code.
#include "jit_text.hpp"

namespace mrgraph::jit {
namespace {

// Returns the arena's top, with room for `count` copies of `piece` and for `extra` more bytes.
char* reserve_copies(Context* context, Text piece, size_t count, size_t extra) {
    size_t size;
    if (__builtin_mul_overflow(piece.size(), count, &size) ||
        __builtin_add_overflow(size, extra, &size))
        fall_back(context);
    return reserve(context, size);
}

inline char* write_copies(char* out, Text piece, size_t count) {
    if (piece.size() == 1) return fill_bytes(out, *piece.data, count);
    size_t size = piece.size() * count, done = 0;
    for (; done < std::min(size, long_copy); done += piece.size())
        copy_bytes(out + done, piece.data, piece.size());
    for (; done < size; done *= 2) std::memcpy(out + done, out, std::min(done, size - done));
    return out + size;
}

}  // namespace

Text text_concat(Context* context, const char* a, int64_t a_meta, const char* b, int64_t b_meta) {
    Text left{a, a_meta}, right{b, b_meta};
    size_t size = left.size() + right.size();
    bool may_be_multibyte = (a_meta | b_meta) & 1;
    // Bytes between the end of `left` and the top may belong to a longer view. So `left` can grow
    // in place only if there are none.
    if (left.size() >= long_copy && a + left.size() == context->top) {
        copy_bytes(allocate(context, right.size()), b, right.size());
        return Text::of(a, size, may_be_multibyte);
    }
    char* out = allocate(context, size);
    copy_bytes(copy_bytes(out, a, left.size()), b, right.size());
    return Text::of(out, size, may_be_multibyte);
}
MRGRAPH_EXPORT(text_concat);

Text text_repeat(Context* context, const char* s, int64_t s_meta, int64_t count) {
    Text text{s, s_meta};
    count = std::max<int64_t>(count, 0);
    char* out = reserve_copies(context, text, count, 0);
    return commit_text(context, write_copies(out, text, count), text.may_be_multibyte());
}
MRGRAPH_EXPORT(text_repeat);

MRGRAPH_MULTIVERSION
Text text_join(Context* context, const char* separator, int64_t separator_meta, const Text* items,
               int64_t count) {
    if (count <= 1) return count == 1 ? items[0] : Text::of(separator, 0, false);
    TextWriter writer(context);
    writer.append(items[0]);
    for (int64_t index = 1; index < count; ++index) {
        if (separator_meta > 1) writer.append({separator, separator_meta});
        writer.append(items[index]);
    }
    return writer.finish();
}
MRGRAPH_EXPORT(text_join);

// `align` is 0 for ljust, 1 for rjust, 2 for center, and 3 for the '^' of a format.
Text text_pad(Context* context, const char* s, int64_t s_meta, int64_t width, const char* fill,
              int64_t fill_meta, int64_t align) {
    Text text{s, s_meta}, filler{fill, fill_meta};
    if (filler.size() != element_size(filler, 0)) fall_back(context);
    int64_t length = length_of(text);
    if (width <= length) return text;
    size_t margin = width - length;
    // With an odd margin and an odd width, only `center` puts the extra fill on the left.
    size_t left = align < 2 ? margin * align : margin / 2 + (margin & width & (align == 2));
    char* out = write_copies(reserve_copies(context, filler, margin, text.size()), filler, left);
    out = write_copies(copy_bytes(out, s, text.size()), filler, margin - left);
    return commit_text(context, out, (s_meta | fill_meta) & 1);
}
MRGRAPH_EXPORT(text_pad);

Text text_zfill(Context* context, const char* s, int64_t s_meta, int64_t width) {
    Text text{s, s_meta};
    int64_t length = length_of(text);
    if (width <= length) return text;
    size_t zeros = width - length, sign = text.size() && (*s == '-' || *s == '+');
    char* out = reserve(context, text.size() + zeros);
    *out = *s;
    fill_bytes(out + sign, '0', zeros);
    copy_bytes(out + sign + zeros, s + sign, text.size() - sign);
    return commit_text(context, out + zeros + text.size(), text.may_be_multibyte());
}
MRGRAPH_EXPORT(text_zfill);

}  // namespace mrgraph::jit
