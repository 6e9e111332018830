// Validates UTF-8 text, and splits it into words, delimited records and CSV rows.
#include <array>
#include <vector>

#include "arrow_view.hpp"
#include "byte_scan.hpp"
#include "simd.hpp"

namespace mrgraph {
namespace {

// Words

// Returns the length of the multi-byte white space character that starts `text`, or 0 if there is
// none.
size_t multibyte_space_length(std::string_view text) {
    auto byte = [&](size_t at) { return at < text.size() ? uint32_t(uint8_t(text[at])) : 0; };
    if (byte(0) == 0xC2) return byte(1) == 0x85 || byte(1) == 0xA0 ? 2 : 0;
    uint32_t code = (byte(0) & 0x0F) << 12 | (byte(1) & 0x3F) << 6 | (byte(2) & 0x3F);
    bool space = (code >= 0x2000 && code <= 0x200A) || code == 0x1680 || code == 0x2028 ||
                 code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
    return space ? 3 : 0;
}

// Two masks for each block of 64 bytes: the bytes that are inside a word, and those that start one.
struct WordMasks {
    std::vector<Mask> inside, starts;
    size_t words = 0, bytes = 0;
};

// At first, `masks.starts` marks the first byte of each string. A word never spans two strings.
MRGRAPH_MULTIVERSION void find_words(std::string_view text, WordMasks& masks) {
    const size_t blocks = masks.starts.size();
    Mask previous_inside = 0, carried_space = 0;
    size_t words = 0, bytes = 0;
    for (size_t block = 0, at = 0; block < blocks; ++block, at += block_size) {
        Mask inside = ~carried_space & match_mask(text, at, [](ByteVector c) {
            return ~(((c > 8) & (c < 14)) | ((c > 27) & (c < 33)));
        });
        carried_space = 0;
        if (match_mask(text, at, [](ByteVector c) { return c; })) {
            // Every multi-byte white space character starts with the byte C2, E1, E2 or E3.
            auto is_lead = [](ByteVector c) { return (c == -62) | ((c > -32) & (c < -28)); };
            for (Mask leads = match_mask(text, at, is_lead); leads; leads &= leads - 1) {
                size_t bit = __builtin_ctzll(leads);
                Mask space = (Mask(1) << multibyte_space_length(text.substr(at + bit))) - 1;
                inside &= ~(space << bit);
                carried_space |= space >> 1 >> (63 - bit);
            }
        }
        Mask starts = inside & (~(inside << 1 | previous_inside) | masks.starts[block]);
        previous_inside = inside >> 63;
        masks.inside[block] = inside;
        masks.starts[block] = starts;
        words += __builtin_popcountll(starts);
        bytes += __builtin_popcountll(inside);
    }
    masks.words = words;
    masks.bytes = bytes;
}

// Packing may write this many offsets, and this many bytes, past the end of its output.
constexpr size_t padding = 8;

// Concatenates the words from block `first` on, and records the offset at which each one starts.
void pack_bytewise(std::string_view text, const WordMasks& masks, size_t first, int32_t* offset,
                   uint8_t* out, size_t filled) {
    for (size_t at = first * block_size; at < text.size(); ++at) {
        *offset = filled;
        out[filled] = text[at];
        offset += masks.starts[at / block_size] >> at % block_size & 1;
        filled += masks.inside[at / block_size] >> at % block_size & 1;
    }
}

#ifdef __x86_64__
__attribute__((target("ssse3,popcnt"))) void pack_words_by_shuffles(
    std::string_view text, const WordMasks& masks, int32_t* offset, uint8_t* out) {
    const size_t blocks = text.size() / block_size;
    size_t filled = 0;
    for (size_t block = 0; block < blocks; ++block) {
        Mask inside = masks.inside[block], starts = masks.starts[block];
        // The inner loop has a fixed length, because an exit at the last word would be mispredicted
        // in every block.
        int32_t* end = offset + __builtin_popcountll(starts);
        for (; offset < end; offset += padding - 1)
            for (size_t step = 0; step < padding - 1; ++step, starts &= starts - 1)
                offset[step] = filled + __builtin_popcountll(inside & ~starts & (starts - 1));
        offset = end;
        for (size_t bit = 0; bit < block_size; bit += 8) {
            uint8_t kept = inside >> bit;
            __m128i bytes = _mm_loadu_si64(text.data() + block * block_size + bit);
            __m128i positions = _mm_loadu_si64(&set_bit_positions[kept]);
            _mm_storeu_si64(out + filled, _mm_shuffle_epi8(bytes, positions));
            filled += __builtin_popcount(kept);
        }
    }
    pack_bytewise(text, masks, blocks, offset, out, filled);
}
#endif

void pack_words(std::string_view text, const WordMasks& masks, int32_t* offsets, uint8_t* out) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("ssse3") && __builtin_cpu_supports("popcnt"))
        return pack_words_by_shuffles(text, masks, offsets, out);
#endif
    pack_bytewise(text, masks, 0, offsets, out, 0);
}

nb::tuple split_words(nb::handle array) {
    ArrowView column(array);
    if (column.format() != "u" || column.has_nulls())
        throw nb::type_error("expected a string column without nulls");
    std::string_view text = "";
    const int32_t* bounds = column.size() ? column.values<int32_t>() : nullptr;
    if (bounds && bounds[column.size()] > bounds[0])
        text = {column.bytes() + bounds[0], size_t(bounds[column.size()] - bounds[0])};
    WordMasks masks;
    Buffer<int32_t> offsets;
    Buffer<uint8_t> bytes;
    {
        GilRelease released(cost::parse(text.size()));
        masks.inside.resize(text.size() / block_size + 1);
        masks.starts.resize(masks.inside.size());
        for (size_t row = 0; row < column.size(); ++row) {
            size_t at = bounds[row] - bounds[0];
            masks.starts.at(at / block_size) |= Mask(1) << at % block_size;
        }
        find_words(text, masks);
        int32_t* offset = offsets.allocate(masks.words + padding);
        pack_words(text, masks, offset, bytes.allocate(masks.bytes + padding));
        offset[masks.words] = masks.bytes;
    }
    return nb::make_tuple(offsets.into_array(masks.words + 1), bytes.into_array(masks.bytes));
}

// Validation

// Returns the length of the multi-byte character at `at`, or 0 if it is malformed.
size_t character_length(std::string_view text, size_t at) {
    uint8_t lead = text[at];
    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (lead < 0xC2 || lead > 0xF4 || at + length > text.size()) return 0;
    // The second byte rules out overlong forms, surrogates, and codes past U+10FFFF.
    uint8_t second = text[at + 1];
    if (second < (lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80)) return 0;
    if (second > (lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF)) return 0;
    for (size_t next = 2; next < length; ++next)
        if ((text[at + next] & 0xC0) != 0x80) return 0;
    return length;
}

size_t valid_utf8_length(In<uint8_t> bytes) {
    std::string_view text = text_of(bytes);
    GilRelease released(cost::scan(text.size()));
    for (size_t at = 0; at < text.size();) {
        size_t checked = at + block_size;
        for (Mask non_ascii = match_mask(text, at, [](ByteVector c) { return c; }); non_ascii;) {
            size_t bit = __builtin_ctzll(non_ascii), length = character_length(text, at + bit);
            if (!length) return at + bit;
            non_ascii &= ~(((Mask(1) << length) - 1) << bit);
            checked = std::max(checked, at + bit + length);
        }
        at = checked;
    }
    return text.size();
}

// Delimited records

// Calls `visit(position)` for every `period`-th delimiter. Delimiters are matched from the left and
// do not overlap. `visit` may run without the GIL.
template <class Visit>
void for_each_delimiter(std::string_view text, std::string_view delimiter, size_t period,
                        Visit visit) {
    if (delimiter.empty() || !period)
        throw nb::value_error("the delimiter must not be empty, and the period must be at least 1");
    GilRelease released(cost::scan(text.size()));
    signed char first = delimiter[0];
    size_t next_start = 0, remaining = period;
    for_each_match(
        text, [=](ByteVector c) { return c == first; },
        [&](size_t at) {
            if (delimiter.size() > 1 &&
                (at < next_start || text.substr(at, delimiter.size()) != delimiter))
                return;
            next_start = at + delimiter.size();
            if (--remaining) return;
            remaining = period;
            visit(at);
        });
}

nb::tuple count_records(In<uint8_t> bytes, In<uint8_t> delimiter, size_t period) {
    size_t count = 0, end = 0, width = delimiter.size();
    for_each_delimiter(text_of(bytes), text_of(delimiter), period, [&](size_t at) {
        ++count;
        end = at + width;
    });
    return nb::make_tuple(count, end);
}

template <class T>
Out<T> to_array(const std::vector<T>& values) {
    auto array = allocate<T>(values.size());
    std::copy(values.begin(), values.end(), array.data());
    return array;
}

nb::tuple split_records(In<uint8_t> bytes, In<uint8_t> delimiter, size_t period) {
    std::string_view text = text_of(bytes);
    constexpr size_t step = 32;
    auto joined = allocate<uint8_t>(text.size());
    uint8_t* out = joined.data();
    std::vector<int32_t> offsets{0};
    size_t start = 0, filled = 0, width = delimiter.size();
    auto emit_record = [&](size_t at) {
        // Copies of a fixed size are inlined. The next record overwrites what they write in excess.
        if (at - start <= 8 * step && at + step <= text.size())
            for (size_t done = 0; done < at - start; done += step)
                std::memcpy(out + filled + done, text.data() + start + done, step);
        else
            std::memcpy(out + filled, text.data() + start, at - start);
        offsets.push_back(filled += at - start);
        start = at + width;
    };
    for_each_delimiter(text, text_of(delimiter), period, emit_record);
    if (start < text.size()) emit_record(text.size());
    return nb::make_tuple(to_array(offsets), joined);
}

nb::object crlf_to_lf(In<uint8_t> bytes) {
    std::string_view text = text_of(bytes);
    Buffer<char> buffer;
    char* out = buffer.allocate(text.size());
    size_t start = 0, filled = 0;
    auto keep = [&](size_t until) {
        std::memcpy(out + filled, text.data() + start, until - start);
        filled += until - start;
        start = until + 1;
    };
    {
        GilRelease released(cost::scan(text.size()));
        for_each_match(text, [](ByteVector c) { return c == '\r'; }, [&](size_t at) {
            if (at + 1 < text.size() && text[at + 1] == '\n') keep(at);
        });
        if (start < text.size()) keep(text.size());
    }
    return nb::bytes(out, filled);
}

// CSV rows. These follow the rules of Arrow's parser: a quote opens a quoted field only at the
// start of a field, two quotes inside one are an escaped quote, and a row ends at LF, CRLF or CR.

nb::tuple csv_rows(In<uint8_t> bytes, signed char delimiter, signed char quote, bool quoted) {
    std::string_view text = text_of(bytes);
    auto byte = [&](size_t at) { return at < text.size() ? (signed char)text[at] : '\n'; };
    auto ends_field = [&](signed char c) { return c == delimiter || c == '\n' || c == '\r'; };
    auto is_empty = [&](size_t start, size_t end) {
        auto is_blank = [&](char c) { return ends_field(c) || c == ' ' || c == '\t'; };
        return std::all_of(text.begin() + start, text.begin() + end, is_blank);
    };
    std::vector<int32_t> bounds{0}, empty;
    size_t skip = SIZE_MAX, quote_start = 0;
    int64_t bad_quote = -1;
    bool multiline = false;
    auto special = [=](ByteVector c) { return (c == quote) | (c == '\n') | (c == '\r'); };
    auto visit = [&](size_t at) {
        signed char c = text[at];
        if (at == skip) return;
        if (c == '\n' || c == '\r') {
            multiline = quoted;
            // A CR at the end of the text does not end a row, because it may be half of a CRLF.
            if (quoted || (c == '\r' && byte(at + 1) == '\n')) return;
            if (is_empty(bounds.back(), at)) empty.push_back(bounds.size() - 1);
            bounds.push_back(at + 1);
        } else if (!quoted) {
            quoted = at == 0 || ends_field(text[at - 1]);
            quote_start = at;
            multiline = false;
        } else if (byte(at + 1) == quote) {
            skip = at + 1;
        } else {
            quoted = false;
            if (multiline && bad_quote < 0 && !ends_field(byte(at + 1))) bad_quote = quote_start;
        }
    };
    {
        GilRelease released(cost::scan(text.size()));
        for_each_match(text, special, visit);
    }
    if (quoted && bad_quote < 0) bad_quote = quote_start;
    return nb::make_tuple(to_array(bounds), to_array(empty), quoted, bad_quote);
}

}  // namespace

MRGRAPH_SUBMODULE(text, module) {
    module.def("split_words", split_words);
    module.def("valid_utf8_length", valid_utf8_length);
    module.def("count_records", count_records);
    module.def("split_records", split_records);
    module.def("crlf_to_lf", crlf_to_lf);
    module.def("csv_rows", csv_rows);
}

}  // namespace mrgraph
