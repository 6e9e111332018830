// Splitting and stripping text, for compiled code. Every piece is a view of the input.
#include "jit_search.hpp"

namespace mrgraph::jit {
namespace {

// Builds a list of pieces at the arena's top. Nothing else may be allocated meanwhile.
class Pieces {
public:
    Pieces(Context* context, Text text)
        : context_(context), text_(text), list_(allocate<List>(context, 1)),
          first_(reinterpret_cast<Text*>(context->top)), next_(first_),
          limit_(first_ + size_t(context->limit - context->top) / sizeof(Text)) {}

    void add(size_t start, size_t stop) {
        if (next_ == limit_) fall_back(context_);
        *next_++ = part_of(text_, start, stop);
    }

    void reverse() { std::reverse(first_, next_); }

    List* finish() {
        int64_t size = next_ - first_;
        commit(context_, size * sizeof(Text));
        *list_ = {size, size, reinterpret_cast<Word*>(first_), nullptr};
        return list_;
    }

private:
    Context* context_;
    Text text_;
    List* list_;
    Text *first_, *next_, *limit_;
};

// Every space and line break outside ASCII starts with one of these bytes.
ByteVector wide_space_leads(ByteVector bytes) {
    return (bytes == int8_t(0xC2)) | in_range(bytes, 0xE1, 0xE3);
}

// Most of the kana and accented letters with such a lead are ruled out without a call.
bool is_space(Py_UCS4 code) {
    return code <= 0x3000 && (code <= 0x1680 || code >= 0x2000) && Py_UNICODE_ISSPACE(code);
}

// Returns the mask of all bytes of the multibyte spaces that start at the bits of `leads`. Sets
// `spill` to the bytes that lie in the next block.
__attribute__((noinline)) Mask wide_spaces(const char* block, Mask leads, Mask& spill) {
    Mask spaces = 0;
    for (; leads; leads &= leads - 1) {
        size_t bit = first_bit(leads);
        auto [code, size] = character_at(block + bit);
        if (!is_space(code)) continue;
        spaces |= low_bits(size) << bit;
        spill = low_bits(size) >> 1 >> (63 - bit);
    }
    return spaces;
}

enum Side { left_side = 1, right_side = 2 };

// Removes the characters for which `strips(at, character)` holds.
template <class Strips>
__attribute__((noinline)) Text strip_characters(Text text, int64_t sides, Strips strips) {
    size_t start = 0, stop = text.size();
    while (sides & left_side && start < stop) {
        Character character = character_at(text.data + start);
        if (!strips(text.data + start, character)) break;
        start += character.size;
    }
    while (sides & right_side && start < stop) {
        Character character = character_before(text.data + stop);
        if (!strips(text.data + stop - character.size, character)) break;
        stop -= character.size;
    }
    return part_of(text, start, stop);
}

// Removes the bytes for which `strips(byte)` holds.
template <class Strips>
Text strip_bytes(Text text, int64_t sides, Strips strips) {
    size_t start = 0, stop = text.size();
    while (sides & left_side && start < stop && strips(text.data[start])) ++start;
    while (sides & right_side && start < stop && strips(text.data[stop - 1])) --stop;
    return part_of(text, start, stop);
}

// Removes the bytes for which `test` gives a negative lane. It has no branch on their number
// unless they fill a vector.
template <class Test>
inline Text strip_vectors(Text text, int64_t sides, Test test) {
    size_t start = 0, stop = text.size(), run;
    if (sides & right_side) do {
        Mask kept = sign_bits(test(load(text.data + stop - vector_size))) ^ 0xFFFF;
        run = vector_size - last_bit(kept << 1 | 1);
        stop -= std::min(run, stop);
    } while (run == vector_size && stop);
    if (sides & left_side) do {
        run = first_bit(~sign_bits(test(load(text.data + start))));
        start += run;
    } while (run == vector_size && start < stop);
    return part_of(text, std::min(start, stop), stop);
}

// Many characters go into a table, so that the time stays linear.
__attribute__((noinline)) Text strip_by_table(Text text, Text set, int64_t sides) {
    bool in_set[256] = {};
    for (uint8_t byte : set.view()) in_set[byte] = true;
    return strip_bytes(text, sides, [&](uint8_t byte) { return in_set[byte]; });
}

// Each multibyte character is searched for, so a longer set than this goes to the interpreter.
constexpr size_t largest_multibyte_set = 1024;

}  // namespace

// In all of these, a negative `maxsplit` becomes a count too large to run out.

MRGRAPH_MULTIVERSION
List* text_split_words(Context* context, const char* s, int64_t s_meta, int64_t maxsplit) {
    Text text{s, s_meta};
    size_t size = text.size(), start = 0;
    Pieces pieces(context, text);
    uint64_t remaining = maxsplit;
    Mask in_word = 0, spill = 0;
    // The padding counts as space, so the last block ends the last word.
    for (size_t at = 0; at <= size; at += block_size) {
        Mask inside = low_bits(size - at), words = inside & ~scan(s + at, ascii_spaces);
        if (text.may_be_multibyte()) {
            words &= ~spill;
            spill = 0;
            if (Mask leads = scan(s + at, wide_space_leads) & inside)
                words &= ~wide_spaces(s + at, leads, spill);
        }
        Mask after_word = words << 1 | in_word;
        Mask starts = words & ~after_word, stops = after_word & ~words;
        for (; stops; stops &= stops - 1) {
            if (!in_word) {
                start = at + first_bit(starts);
                starts &= starts - 1;
            }
            in_word = 0;
            if (!remaining--) {
                pieces.add(start, size);
                return pieces.finish();
            }
            pieces.add(start, at + first_bit(stops));
        }
        if (starts) start = at + first_bit(starts);
        in_word = words >> 63;
    }
    return pieces.finish();
}
MRGRAPH_EXPORT(text_split_words);

// Words are the same from either side, so the surplus on the left is merged into one piece.
List* text_rsplit_words(Context* context, const char* s, int64_t s_meta, int64_t maxsplit) {
    List* list = text_split_words(context, s, s_meta, -1);
    if (uint64_t(list->size) <= uint64_t(maxsplit)) return list;
    Text* first = reinterpret_cast<Text*>(list->items) + (list->size - 1 - maxsplit);
    *first = part_of({s, s_meta}, 0, first->data + first->size() - s);
    *list = {maxsplit + 1, maxsplit + 1, reinterpret_cast<Word*>(first), nullptr};
    return list;
}
MRGRAPH_EXPORT(text_rsplit_words);

MRGRAPH_MULTIVERSION
List* text_split(Context* context, const char* s, int64_t s_meta, const char* sep, int64_t sep_meta,
                 int64_t maxsplit) {
    Text text{s, s_meta}, separator{sep, sep_meta};
    Pieces pieces(context, text);
    size_t start = 0;
    if (uint64_t remaining = maxsplit)
        for_each_occurrence(text, separator, [&](size_t position) {
            pieces.add(start, position);
            start = position + separator.size();
            return --remaining != 0;
        });
    pieces.add(start, text.size());
    return pieces.finish();
}
MRGRAPH_EXPORT(text_split);

List* text_rsplit(Context* context, const char* s, int64_t s_meta, const char* sep,
                  int64_t sep_meta, int64_t maxsplit) {
    Text text{s, s_meta}, separator{sep, sep_meta};
    if (maxsplit < 0 && separator.size() == 1)
        return text_split(context, s, s_meta, sep, sep_meta, maxsplit);
    Pieces pieces(context, text);
    size_t stop = text.size();
    for (uint64_t remaining = maxsplit; remaining; --remaining) {
        size_t position = find_last(context, part_of(text, 0, stop), separator);
        if (position == not_found) break;
        pieces.add(position + separator.size(), stop);
        stop = position;
    }
    pieces.add(0, stop);
    pieces.reverse();
    return pieces.finish();
}
MRGRAPH_EXPORT(text_rsplit);

List* text_split_lines(Context* context, const char* s, int64_t s_meta, int64_t keepends) {
    Text text{s, s_meta};
    size_t size = text.size(), start = 0;
    Pieces pieces(context, text);
    auto may_break = [](ByteVector bytes) {
        return in_range(bytes, '\n', '\r') | in_range(bytes, 0x1C, 0x1E) |
               (bytes == int8_t(0xC2)) | (bytes == int8_t(0xE2));
    };
    for (size_t at = 0; at < size; at += block_size)
        for (Mask mask = scan(s + at, may_break) & low_bits(size - at); mask; mask &= mask - 1) {
            size_t position = at + first_bit(mask);
            auto [code, width] = character_at(s + position);
            if (position < start || (width > 1 && !Py_UNICODE_ISLINEBREAK(code))) continue;
            size_t next = position + width;
            next += code == '\r' && next < size && s[next] == '\n';
            pieces.add(start, keepends ? next : position);
            start = next;
        }
    if (start < size) pieces.add(start, size);
    return pieces.finish();
}
MRGRAPH_EXPORT(text_split_lines);

void text_partition(Context* context, const char* s, int64_t s_meta, const char* sep,
                    int64_t sep_meta, int64_t from_right, Text* three) {
    Text text{s, s_meta}, separator{sep, sep_meta};
    size_t start = from_right ? find_last(context, text, separator) : find_first(text, separator);
    size_t stop = start + separator.size();
    if (start == not_found) start = stop = from_right ? 0 : text.size();
    three[0] = part_of(text, 0, start);
    three[1] = part_of(text, start, stop);
    three[2] = part_of(text, stop, text.size());
}
MRGRAPH_EXPORT(text_partition);

Text text_strip_spaces(Context*, const char* s, int64_t s_meta, int64_t sides) {
    Text text = strip_vectors({s, s_meta}, sides, ascii_spaces);
    if (!text.may_be_multibyte() || int8_t(text.data[0] | (text.data + text.size())[-1]) >= 0)
        return text;
    return strip_characters(text, sides, [](const char*, Character character) {
        return is_space(character.code);
    });
}
MRGRAPH_EXPORT(text_strip_spaces);

Text text_strip(Context* context, const char* s, int64_t s_meta, const char* chars,
                int64_t chars_meta, int64_t sides) {
    Text text{s, s_meta}, set{chars, chars_meta};
    // If either is ASCII, no byte of a multibyte character can match.
    if (text.may_be_multibyte() && !is_ascii(set)) {
        if (set.size() > largest_multibyte_set) fall_back(context);
        return strip_characters(text, sides, [=](const char* at, Character character) {
            return find_first(set, Text::of(at, character.size, true)) != not_found;
        });
    }
    if (set.size() - 1 < 2) {
        ByteVector first = splat(chars[0]), last = splat(chars[set.size() - 1]);
        return strip_vectors(text, sides,
                             [=](ByteVector bytes) { return (bytes == first) | (bytes == last); });
    }
    if (set.size() > 2 * vector_size) return strip_by_table(text, set, sides);
    return strip_bytes(text, sides, [=](char byte) {
        auto is_byte = [=](ByteVector bytes) { return bytes == splat(byte); };
        return scan<32>(chars, is_byte) & low_bits(set.size());
    });
}
MRGRAPH_EXPORT(text_strip);

}  // namespace mrgraph::jit
