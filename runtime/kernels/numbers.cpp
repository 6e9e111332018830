// Lines of numbers between blanks, as columns.
#include <vector>

#include "plain_decimal.hpp"

namespace mrgraph {
namespace {

// Parses short lines of plain decimals, and returns the start of the first line that is not one.
// Each line's fields are found at once, so the processor can work on several at a time.
MRGRAPH_HOT size_t parse_plain_lines(std::string_view text, size_t at, char point,
                                     const std::vector<double*>& outputs, size_t& rows) {
    for (size_t row = rows; at >= plain_reach && at + stride <= text.size(); rows = ++row) {
        const char* line = text.data() + at;
        Mask newlines = mask_of(text, at, [](Lanes c) { return c == '\n'; });
        Mask filled = ~mask_of(text, at, [](Lanes c) { return (c == ' ') | (c == '\t'); });
        if (!newlines) break;
        filled &= ~newlines & (newlines - 1);
        Mask starts = filled & ~(filled << 1), ends = ~filled & filled << 1;
        for (double* output : outputs) {
            double unwanted;
            if (!starts || !plain_decimal(line + __builtin_ctzll(starts), line + __builtin_ctzll(ends),
                                          point, output ? output[row] : unwanted))
                return at;
            starts &= starts - 1, ends &= ends - 1;
        }
        at += __builtin_ctzll(newlines) + 1;
    }
    return at;
}

nb::tuple parse(In<uint8_t> bytes, In<bool> wanted, char point, In<uint8_t> comments) {
    std::string_view text = text_of(bytes);
    if (text.empty() || text.back() != '\n' || (point != '.' && point != ',') || !wanted.size())
        throw nb::value_error("expected lines that end with a newline, a decimal mark and fields");
    const NumberParser parser(text, point, text_of(comments));
    size_t lines = 0;
    for (size_t at = 0; at < text.size(); at += stride)
        lines += count_bits(mask_of(text, at, [](Lanes c) { return c == '\n'; }));
    // Blank lines take no room: a row has two bytes a field or more.
    const size_t fields = wanted.size();
    size_t capacity = std::min(lines, text.size() / (2 * fields) + 1);
    nb::list columns;
    std::vector<double*> outputs(fields);
    for (size_t field = 0; field < fields; ++field) {
        if (!wanted.data()[field]) continue;
        auto column = allocate<double>(capacity);
        outputs[field] = column.data();
        columns.append(column);
    }

    size_t rows = 0;
    const char *at = text.data(), *end = at + text.size();
    for (size_t misses = 0; at < end; ++at) {
        // A file of other lines is soon spared the attempt.
        if (misses < 8 + rows / 16) {
            at = text.data() + parse_plain_lines(text, at - text.data(), point, outputs, rows);
            if (++misses, at == end) break;
        }
        while (is_blank(*at)) ++at;
        if (!parser.ends_line(*at)) {
            for (double* output : outputs) {
                while (is_blank(*at)) ++at;
                const char* next = output ? parser.number(at, output[rows]) : parser.field_end(at);
                if (!next || next == at) return nb::make_tuple(columns, rows, at - text.data());
                at = next + (*next == ' ');
            }
            ++rows;
        }
        if (*at != '\n') at = static_cast<const char*>(std::memchr(at, '\n', end - at));
    }
    return nb::make_tuple(columns, rows, text.size());
}

}  // namespace

MRGRAPH_SUBMODULE(numbers, module) { module.def("parse", parse); }

}  // namespace mrgraph
