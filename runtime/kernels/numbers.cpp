// Lines of numbers between blanks, as columns.
#include <vector>

#include "number_parser.hpp"

namespace mrgraph {
namespace {

nb::tuple parse(In<uint8_t> bytes, In<bool> wanted, char point, In<uint8_t> comments) {
    std::string_view text = text_of(bytes);
    if (text.empty() || text.back() != '\n' || point == '\n')
        throw nb::value_error("expected lines that end with a newline");
    const NumberParser parser(text, point, text_of(comments));
    size_t lines = 0;
    for (size_t at = 0; at < text.size(); at += stride)
        lines += count_bits(mask_of(text, at, [](Lanes c) { return c == '\n'; }));
    // Blank lines take no room: a row has two bytes a field or more.
    const size_t fields = wanted.size();
    size_t capacity = std::min(lines, text.size() / std::max<size_t>(2 * fields, 1) + 1);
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
    for (; at < end; ++at) {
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
