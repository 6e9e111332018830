// Parses lines of numbers, separated by spaces or tabs, into float64 columns.
#include <vector>

#include "plain_lines.hpp"

namespace mrgraph {
namespace {

MRGRAPH_MULTIVERSION size_t count_lines(std::string_view text) {
    size_t lines = 0;
    for (size_t at = 0; at < text.size(); at += block_size)
        lines += __builtin_popcountll(match_mask(text, at, [](ByteVector c) { return c == '\n'; }));
    return lines;
}

// Fills `outputs` and counts the `rows`. A null output skips its field. Returns the position of the
// first missing or invalid field, or the size of the text if there is none.
size_t parse_lines(std::string_view text, const NumberParser& parser, [[maybe_unused]] char point,
                   const std::vector<double*>& outputs, [[maybe_unused]] size_t capacity,
                   size_t& rows) {
    const char *at = text.data(), *end = at + text.size();
    for ([[maybe_unused]] size_t misses = 0; at < end; ++at) {
#ifdef MRGRAPH_AVX2
        // The fast path is no longer tried if it fails on more than about one line in 16.
        if (misses < 8 + rows / 16 && has_avx2()) {
            at = text.data() +
                 plain_lines::parse(text, at - text.data(), point, outputs, capacity, rows);
            if (++misses, at == end) break;
        }
#endif
        while (is_blank(*at)) ++at;
        if (!parser.ends_line(*at)) {
            for (double* output : outputs) {
                while (is_blank(*at)) ++at;
                const char* next = output ? parser.number(at, output[rows]) : parser.field_end(at);
                if (!next || next == at) return at - text.data();
                at = next + (*next == ' ');
            }
            ++rows;
        }
        if (*at != '\n') at = static_cast<const char*>(std::memchr(at, '\n', end - at));
    }
    return text.size();
}

nb::tuple parse(In<uint8_t> bytes, In<bool> wanted, char point, In<uint8_t> comments) {
    std::string_view text = text_of(bytes);
    if (text.empty() || text.back() != '\n' || (point != '.' && point != ',') || !wanted.size())
        throw nb::value_error(
            "expected text that ends with a newline, '.' or ',' as the decimal mark, "
            "and at least one field");
    const NumberParser parser(text, point, text_of(comments));
    const size_t fields = wanted.size();
    std::vector<Buffer<double>> buffers(fields);
    std::vector<double*> outputs(fields);
    size_t capacity, rows = 0, stop;
    {
        GilRelease released(cost::parse(text.size()));
        // A row takes at least two bytes for each field, so blank lines cannot inflate the output.
        capacity = std::min(count_lines(text), text.size() / (2 * fields) + 1);
        for (size_t field = 0; field < fields; ++field)
            if (wanted.data()[field]) outputs[field] = buffers[field].allocate(capacity);
        stop = parse_lines(text, parser, point, outputs, capacity, rows);
    }
    nb::list columns;
    for (size_t field = 0; field < fields; ++field)
        if (outputs[field]) columns.append(buffers[field].into_array(capacity));
    return nb::make_tuple(columns, rows, stop);
}

}  // namespace

MRGRAPH_SUBMODULE(numbers, module) { module.def("parse", parse); }

}  // namespace mrgraph
