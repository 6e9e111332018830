// Cutting UTF-8 text into words, delimited records and CSV rows.
#include <array>
#include <vector>

#include "arrow_view.hpp"
#include "byte_scan.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace mrgraph {
namespace {

// Words

// The length of the multi-byte white space that starts `text`, or 0.
size_t wide_space(std::string_view text) {
    auto byte = [&](size_t at) { return at < text.size() ? uint32_t(uint8_t(text[at])) : 0; };
    if (byte(0) == 0xC2) return byte(1) == 0x85 || byte(1) == 0xA0 ? 2 : 0;
    uint32_t code = (byte(0) & 0x0F) << 12 | (byte(1) & 0x3F) << 6 | (byte(2) & 0x3F);
    bool space = (code >= 0x2000 && code <= 0x200A) || code == 0x1680 || code == 0x2028 ||
                 code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
    return space ? 3 : 0;
}

// For each 64 bytes: those within words, and those that start one.
struct WordMasks {
    std::vector<Mask> inside, starts;
    size_t words = 0, bytes = 0;
};

// `breaks` marks where strings begin: no word runs across one.
WordMasks find_words(std::string_view text, std::vector<Mask> breaks) {
    const size_t groups = breaks.size();
    WordMasks masks{std::vector<Mask>(groups), std::move(breaks)};
    Mask open = 0, spilled = 0;
    size_t words = 0, bytes = 0;
    for (size_t group = 0, at = 0; group < groups; ++group, at += stride) {
        Mask inside = ~spilled & mask_of(text, at, [](Lanes c) {
            return ~(((c > 8) & (c < 14)) | ((c > 27) & (c < 33)));
        });
        spilled = 0;
        if (mask_of(text, at, [](Lanes c) { return c; })) {
            // The first bytes of all multi-byte spaces: C2, and E1 to E3.
            auto is_lead = [](Lanes c) { return (c == -62) | ((c > -32) & (c < -28)); };
            for (Mask leads = mask_of(text, at, is_lead); leads; leads &= leads - 1) {
                size_t bit = __builtin_ctzll(leads);
                Mask space = (Mask(1) << wide_space(text.substr(at + bit))) - 1;
                inside &= ~(space << bit);
                spilled |= space >> 1 >> (63 - bit);
            }
        }
        Mask starts = inside & (~(inside << 1 | open) | masks.starts[group]);
        open = inside >> 63;
        masks.inside[group] = inside;
        masks.starts[group] = starts;
        words += count_bits(starts);
        bytes += count_bits(inside);
    }
    masks.words = words;
    masks.bytes = bytes;
    return masks;
}

// Packing writes up to this many offsets, and bytes, past the last that it fills.
constexpr size_t slack = 8;

// Copies the bytes of words end to end, from group `first` on, and notes where each word starts.
void pack_bytewise(std::string_view text, const WordMasks& masks, size_t first, int32_t* offset,
                   uint8_t* out, size_t filled) {
    for (size_t at = first * stride; at < text.size(); ++at) {
        *offset = filled;
        out[filled] = text[at];
        offset += masks.starts[at / stride] >> at % stride & 1;
        filled += masks.inside[at / stride] >> at % stride & 1;
    }
}

#ifdef __x86_64__
// For each mask of 8 bits, the places of those that are set, a byte each.
constexpr auto set_places = [] {
    std::array<uint64_t, 256> places{};
    for (size_t mask = 0; mask < 256; ++mask)
        for (size_t bit = 8; bit--;)
            if (mask >> bit & 1) places[mask] = places[mask] << 8 | bit;
    return places;
}();

__attribute__((target("ssse3,popcnt"))) void pack_words_by_shuffles(
    std::string_view text, const WordMasks& masks, int32_t* offset, uint8_t* out) {
    const size_t groups = text.size() / stride;
    size_t filled = 0;
    for (size_t group = 0; group < groups; ++group) {
        Mask inside = masks.inside[group], starts = masks.starts[group];
        // Runs of fixed length: a loop that ended on the last word would be mispredicted each time.
        int32_t* end = offset + __builtin_popcountll(starts);
        for (; offset < end; offset += slack - 1)
            for (size_t step = 0; step < slack - 1; ++step, starts &= starts - 1)
                offset[step] = filled + __builtin_popcountll(inside & ~starts & (starts - 1));
        offset = end;
        for (size_t bit = 0; bit < stride; bit += 8) {
            uint8_t kept = inside >> bit;
            __m128i bytes = _mm_loadu_si64(text.data() + group * stride + bit);
            __m128i places = _mm_loadu_si64(&set_places[kept]);
            _mm_storeu_si64(out + filled, _mm_shuffle_epi8(bytes, places));
            filled += __builtin_popcount(kept);
        }
    }
    pack_bytewise(text, masks, groups, offset, out, filled);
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
        std::vector<Mask> breaks(text.size() / stride + 1);
        for (size_t row = 0; row < column.size(); ++row) {
            size_t at = bounds[row] - bounds[0];
            breaks.at(at / stride) |= Mask(1) << at % stride;
        }
        masks = find_words(text, std::move(breaks));
        int32_t* offset = offsets.allocate(masks.words + slack);
        pack_words(text, masks, offset, bytes.allocate(masks.bytes + slack));
        offset[masks.words] = masks.bytes;
    }
    return nb::make_tuple(offsets.into_array(masks.words + 1), bytes.into_array(masks.bytes));
}

// Validation

// The length of the well-formed multi-byte character at `at`, or 0.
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

size_t valid_utf8(In<uint8_t> bytes) {
    std::string_view text = text_of(bytes);
    GilRelease released(cost::scan(text.size()));
    for (size_t at = 0; at < text.size();) {
        size_t checked = at + stride;
        for (Mask wide = mask_of(text, at, [](Lanes c) { return c; }); wide;) {
            size_t bit = __builtin_ctzll(wide), length = character_length(text, at + bit);
            if (!length) return at + bit;
            wide &= ~(((Mask(1) << length) - 1) << bit);
            checked = std::max(checked, at + bit + length);
        }
        at = checked;
    }
    return text.size();
}

// Delimited records

// Calls `visit(position)` for every `period`-th delimiter, matched from the left without overlap.
template <class Visit>
void for_each_delimiter(std::string_view text, std::string_view delimiter, size_t period,
                        Visit visit) {
    if (delimiter.empty() || !period) throw nb::value_error("expected a delimiter and a period");
    GilRelease released(cost::scan(text.size()));
    signed char first = delimiter[0];
    size_t free = 0, left = period;
    for_each_byte(text, [=](Lanes c) { return c == first; }, [&](size_t at) {
        if (delimiter.size() > 1 && (at < free || text.substr(at, delimiter.size()) != delimiter))
            return;
        free = at + delimiter.size();
        if (--left) return;
        left = period;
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
    auto joined = allocate<uint8_t>(text.size());
    uint8_t* out = joined.data();
    std::vector<int32_t> offsets{0};
    size_t start = 0, filled = 0, width = delimiter.size();
    auto close = [&](size_t at) {
        std::memcpy(out + filled, text.data() + start, at - start);
        offsets.push_back(filled += at - start);
        start = at + width;
    };
    for_each_delimiter(text, text_of(delimiter), period, close);
    if (start < text.size()) close(text.size());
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
        for_each_byte(text, [](Lanes c) { return c == '\r'; }, [&](size_t at) {
            if (at + 1 < text.size() && text[at + 1] == '\n') keep(at);
        });
        if (start < text.size()) keep(text.size());
    }
    return nb::bytes(out, filled);
}

// CSV rows, by the rules of Arrow's parser: a quote opens only at the start of a field, two
// quotes within stand for one, and a row ends at LF, CRLF or CR.

nb::tuple csv_rows(In<uint8_t> bytes, signed char delimiter, signed char quote, bool quoted) {
    std::string_view text = text_of(bytes);
    auto byte = [&](size_t at) { return at < text.size() ? (signed char)text[at] : '\n'; };
    auto ends_field = [&](signed char c) { return c == delimiter || c == '\n' || c == '\r'; };
    auto is_empty = [&](size_t start, size_t end) {
        auto is_blank = [&](char c) { return ends_field(c) || c == ' ' || c == '\t'; };
        return std::all_of(text.begin() + start, text.begin() + end, is_blank);
    };
    std::vector<int32_t> bounds{0}, empty;
    size_t skip = SIZE_MAX, opened = 0;
    int64_t stray = -1;
    bool multiline = false;
    auto special = [=](Lanes c) { return (c == quote) | (c == '\n') | (c == '\r'); };
    auto visit = [&](size_t at) {
        signed char c = text[at];
        if (at == skip) return;
        if (c == '\n' || c == '\r') {
            multiline = quoted;
            // A CR that ends the text may yet be half of a CRLF.
            if (quoted || (c == '\r' && byte(at + 1) == '\n')) return;
            if (is_empty(bounds.back(), at)) empty.push_back(bounds.size() - 1);
            bounds.push_back(at + 1);
        } else if (!quoted) {
            quoted = at == 0 || ends_field(text[at - 1]);
            opened = at;
            multiline = false;
        } else if (byte(at + 1) == quote) {
            skip = at + 1;
        } else {
            quoted = false;
            if (multiline && stray < 0 && !ends_field(byte(at + 1))) stray = opened;
        }
    };
    {
        GilRelease released(cost::scan(text.size()));
        for_each_byte(text, special, visit);
    }
    if (quoted && stray < 0) stray = opened;
    return nb::make_tuple(to_array(bounds), to_array(empty), quoted, stray);
}

}  // namespace

MRGRAPH_SUBMODULE(text, module) {
    module.def("split_words", split_words);
    module.def("valid_utf8", valid_utf8);
    module.def("count_records", count_records);
    module.def("split_records", split_records);
    module.def("crlf_to_lf", crlf_to_lf);
    module.def("csv_rows", csv_rows);
}

}  // namespace mrgraph
