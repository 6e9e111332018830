// Comparing, searching and replacing text, for compiled code.
#include "jit_search.hpp"

namespace mrgraph::jit {
namespace {

// Converts the result of a search in the bytes from `start` to an index in the whole text.
int64_t index_of(Text text, size_t start, size_t found) {
    return found == not_found ? -1 : length_of(part_of(text, 0, start + found));
}

Text replace_byte(Context* context, Text text, char old_byte, char new_byte) {
    char* out = reserve(context, text.size());
    ByteVector from = splat(old_byte), change = splat(old_byte ^ new_byte);
    for (size_t at = 0; at < text.size(); at += 2 * vector_size)
        for (size_t part : {at, at + vector_size}) {
            ByteVector bytes = load(text.data + part);
            store(out + part, bytes ^ ((bytes == from) & change));
        }
    return commit_text(context, out + text.size(), text.may_be_multibyte());
}

// The empty text occurs before each element, and at the end.
Text replace_empty(Context* context, Text text, Text replacement, uint64_t count) {
    TextWriter writer(context);
    size_t at = 0;
    for (; count; --count) {
        writer.append(replacement);
        if (at == text.size()) break;
        size_t next = at + element_size(text, at);
        writer.append(part_of(text, at, next));
        at = next;
    }
    writer.append(part_of(text, at, text.size()));
    return writer.finish();
}

}  // namespace

int64_t text_equal(Context*, const char* a, int64_t a_meta, const char* b, int64_t b_meta) {
    size_t size = Text{a, a_meta}.size();
    // Texts of different sizes compare one vector, which is cheaper than a mispredicted branch.
    bool same_size = size == Text{b, b_meta}.size();
    return same_size & (mismatch(a, b, size & -size_t(same_size)) >= size);
}
MRGRAPH_EXPORT(text_equal);

// UTF-8 sorts in the order of its code points.
int64_t text_compare(Context*, const char* a, int64_t a_meta, const char* b, int64_t b_meta) {
    size_t a_size = Text{a, a_meta}.size(), b_size = Text{b, b_meta}.size();
    size_t common = std::min(a_size, b_size), at = mismatch(a, b, common);
    int64_t by_byte = uint8_t(a[at]) - uint8_t(b[at]), by_size = a_size - b_size;
    return by_size ^ ((by_size ^ by_byte) & -int64_t(at < common));
}
MRGRAPH_EXPORT(text_compare);

int64_t text_starts_with(Context*, const char* s, int64_t s_meta, const char* prefix,
                         int64_t prefix_meta) {
    size_t size = Text{s, s_meta}.size(), width = Text{prefix, prefix_meta}.size();
    return mismatch(s, prefix, std::min(size, width)) >= width && width <= size;
}
MRGRAPH_EXPORT(text_starts_with);

int64_t text_ends_with(Context*, const char* s, int64_t s_meta, const char* suffix,
                       int64_t suffix_meta) {
    size_t size = Text{s, s_meta}.size(), width = Text{suffix, suffix_meta}.size();
    size_t common = std::min(size, width);
    return (width <= size) & same_bytes(s + size - common, suffix, common);
}
MRGRAPH_EXPORT(text_ends_with);

int64_t text_contains(Context*, const char* s, int64_t s_meta, const char* sub, int64_t sub_meta) {
    Text needle{sub, sub_meta};
    return !needle.size() || find_first({s, s_meta}, needle) != not_found;
}
MRGRAPH_EXPORT(text_contains);

MRGRAPH_MULTIVERSION
int64_t text_find(Context* context, const char* s, int64_t s_meta, const char* sub,
                  int64_t sub_meta, int64_t start, int64_t stop) {
    Text text{s, s_meta}, needle{sub, sub_meta};
    auto [from, to] = bounds_of(context, text, start, stop);
    if (from > to) return -1;
    return index_of(text, from, needle.size() ? find_first(part_of(text, from, to), needle) : 0);
}
MRGRAPH_EXPORT(text_find);

int64_t text_rfind(Context* context, const char* s, int64_t s_meta, const char* sub,
                   int64_t sub_meta, int64_t start, int64_t stop) {
    Text text{s, s_meta}, needle{sub, sub_meta};
    auto [from, to] = bounds_of(context, text, start, stop);
    if (from > to) return -1;
    Text part = part_of(text, from, to);
    return index_of(text, from, needle.size() ? find_last(context, part, needle) : part.size());
}
MRGRAPH_EXPORT(text_rfind);

int64_t text_count(Context* context, const char* s, int64_t s_meta, const char* sub,
                   int64_t sub_meta, int64_t start, int64_t stop) {
    Text text{s, s_meta}, needle{sub, sub_meta};
    auto [from, to] = bounds_of(context, text, start, stop);
    if (from > to) return 0;
    Text part = part_of(text, from, to);
    if (needle.size() == 1)
        return count_bytes(part.data, part.size(),
                           [byte = splat(*sub)](ByteVector bytes) { return bytes == byte; });
    if (!needle.size()) return length_of(part) + 1;
    int64_t count = 0;
    for_each_occurrence(part, needle, [&](size_t) {
        ++count;
        return true;
    });
    return count;
}
MRGRAPH_EXPORT(text_count);

MRGRAPH_MULTIVERSION
Text text_replace(Context* context, const char* s, int64_t s_meta, const char* old,
                  int64_t old_meta, const char* with, int64_t with_meta, int64_t count) {
    Text text{s, s_meta}, needle{old, old_meta}, replacement{with, with_meta};
    // A negative count becomes too large to run out.
    uint64_t remaining = count;
    if (!remaining) return text;
    if (!needle.size()) return replace_empty(context, text, replacement, remaining);
    if (needle.size() == 1 && replacement.size() == 1 && remaining >= text.size())
        return replace_byte(context, text, *old, *with);
    TextWriter writer(context);
    size_t done = 0;
    for_each_occurrence(text, needle, [&](size_t position) __attribute__((always_inline)) {
        writer.append(part_of(text, done, position));
        writer.append(replacement);
        done = position + needle.size();
        return --remaining != 0;
    });
    if (!done) return text;
    writer.append(part_of(text, done, text.size()));
    return writer.finish();
}
MRGRAPH_EXPORT(text_replace);

}  // namespace mrgraph::jit
