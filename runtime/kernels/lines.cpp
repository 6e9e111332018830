// Formats Arrow columns as lines of text: plain lines, CSV or JSON.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <vector>

#include "arrow_view.hpp"
#include "byte_scan.hpp"

namespace mrgraph {
namespace {

enum class Style { line, unquoted, quoted, json };

// This many bytes hold any number, with the quotes, brackets and delimiter around a field.
constexpr size_t field_capacity = 32;
// Escaping turns a control character into six bytes in JSON, and a quote into two bytes in CSV.
constexpr size_t json_growth = 6, csv_growth = 2;

char* write(char* out, std::string_view text) { return std::copy(text.begin(), text.end(), out); }

// Formats a float as Python's `repr` does: with the fewest digits that round-trip, and always with
// a decimal point or an exponent.
template <class Float>
char* write_float(char* out, Float value, bool json) {
    if (std::isnan(value)) return write(out, json ? "NaN" : "nan");
    if (std::isinf(value))
        return write(value < 0 ? write(out, "-") : out, json ? "Infinity" : "inf");
    Float size = std::abs(value);
    if (size != 0 && (size < Float(1e-4) || size >= Float(1e16)))
        return std::to_chars(out, out + field_capacity, value, std::chars_format::scientific).ptr;
    char* end = std::to_chars(out, out + field_capacity, value, std::chars_format::fixed).ptr;
    return value == std::trunc(value) ? write(end, ".0") : end;
}

class FieldWriter {
public:
    FieldWriter(Style style, char delimiter) : style_(style), delimiter_(delimiter) {
        special_['\n'] = special_[uint8_t(delimiter)] = true;
        special_['\r'] = style != Style::line;
        special_['"'] = style == Style::quoted || style == Style::json;
        if (style == Style::json) {
            std::fill_n(special_, ' ', true);
            special_[uint8_t(delimiter)] = false;
            special_['\\'] = true;
        }
    }

    // Writes one field and returns its end, or a null pointer if the style cannot represent it.
    char* write_value(char* out, const ArrowView& column, char type, size_t row) const {
        auto integer = [&](auto zero) {
            auto value = column.values<decltype(zero)>()[row];
            if (uint64_t(value) < 10) return *out = '0' + value, out + 1;
            return std::to_chars(out, out + field_capacity, value).ptr;
        };
        bool json = style_ == Style::json;
        if (column.is_null(row)) return json ? write(out, "null") : out;
        // The commonest types avoid the jump table, whose target would alternate between columns.
        if (type == 'u') {
            const char* end = column.bytes() + column.values<int32_t>()[column.size()];
            return write_text(out, column.text<int32_t>(row), end);
        }
        if (type == 'l') return integer(int64_t());
        switch (type) {
            case 'i': return integer(int32_t());
            case 's': return integer(int16_t());
            case 'c': return integer(int8_t());
            case 'L': return integer(uint64_t());
            case 'I': return integer(uint32_t());
            case 'S': return integer(uint16_t());
            case 'C': return integer(uint8_t());
            case 'g': return write_float(out, column.values<double>()[row], json);
            case 'f': return write_float(out, column.values<float>()[row], json);
            case 'b': return write(out, column.boolean(row) ? "true" : "false");
            default: throw nb::type_error("a column of this type must be cast to text first");
        }
    }

private:
    // This may read memory up to `readable`, which is at or past the end of the text.
    char* write_text(char* out, std::string_view text, const char* readable) const {
        if (style_ == Style::json) return write_json(out, text);
        ByteVector c;
        if (text.size() - 1 < sizeof c && size_t(readable - text.data()) >= sizeof c) {
            std::memcpy(&c, text.data(), sizeof c);
            std::memcpy(out, &c, sizeof c);
            Mask unusual = sign_bits(((c >= 0) & (c <= '"')) | (c == delimiter_));
            if (!(unusual & ((Mask(1) << text.size()) - 1))) return out + text.size();
        }
        bool special = false;
        for (size_t at = 0; at < text.size(); ++at)
            special |= special_[uint8_t(out[at] = text[at])];
        if (style_ == Style::line && !text.empty()) special |= text.back() == '\r';
        if (style_ != Style::quoted) return special ? nullptr : out + text.size();
        // A field that is empty or starts with white space is quoted, because readers skip blank
        // rows.
        if (!special && !text.empty() && uint8_t(text.front()) > ' ') return out + text.size();
        *out++ = '"';
        for (char c : text) {
            if (c == '"') *out++ = '"';
            *out++ = c;
        }
        return write(out, "\"");
    }

    char* write_json(char* out, std::string_view text) const {
        constexpr std::string_view escaped = "\"\\\b\f\n\r\t", letters = "\"\\bfnrt";
        *out++ = '"';
        for (char c : text) {
            if (!special_[uint8_t(c)]) {
                *out++ = c;
            } else if (size_t known = escaped.find(c); known != escaped.npos) {
                *out++ = '\\';
                *out++ = letters[known];
            } else {
                out = write(out, c < 16 ? "\\u000" : "\\u001");
                *out++ = "0123456789abcdef"[c % 16];
            }
        }
        return write(out, "\"");
    }

    Style style_;
    signed char delimiter_;
    bool special_[256] = {};
};

// The result of `write_lines`. If the style cannot represent a value, `bad_row` and `bad_column`
// say which one, and `size` is 0.
struct Written {
    size_t size;
    int64_t bad_row = -1, bad_column = -1;
};

Written write_lines(const std::vector<ArrowView>& columns, const std::vector<char>& types,
                    size_t rows, Style style, char delimiter, int64_t marked_column, char* start) {
    char* out = start;
    FieldWriter fields(style, delimiter);
    bool bracketed = style == Style::json && columns.size() > 1;
    for (size_t row = 0; row < rows; ++row) {
        char* line = out;
        if (bracketed) *out++ = '[';
        for (size_t column = 0; column < columns.size(); ++column) {
            if (column) *out++ = delimiter;
            out = fields.write_value(out, columns[column], types[column], row);
            if (!out) return {0, int64_t(row), int64_t(column)};
        }
        if (bracketed) *out++ = ']';
        if (marked_column >= 0 && size_t(out - line) == columns.size() - 1) {
            out = write(line + marked_column, "\"\"");
            out = std::fill_n(out, columns.size() - 1 - marked_column, delimiter);
        }
        *out++ = '\n';
    }
    return {size_t(out - start)};
}

nb::tuple join(const nb::list& arrays, Style style, char delimiter, int64_t marked_column) {
    if (marked_column >= int64_t(arrays.size())) throw nb::value_error("there is no such column");
    std::vector<ArrowView> columns;
    std::vector<char> types;
    size_t rows = 0, capacity = 0, string_bytes = 0;
    for (nb::handle array : arrays) {
        const ArrowView& column = columns.emplace_back(array);
        types.push_back(column.format().size() == 1 ? column.format()[0] : '?');
        rows = column.size();
        if (rows != columns[0].size()) throw nb::value_error("columns differ in length");
        capacity += rows * field_capacity;
        if (types.back() == 'u' && rows) {
            size_t bytes = column.values<int32_t>()[rows] - column.values<int32_t>()[0];
            capacity += bytes * (style == Style::json ? json_growth : csv_growth);
            string_bytes += bytes;
        }
    }
    auto text = allocate<uint8_t>(capacity + field_capacity);
    Written written;
    {
        GilRelease released(cost::heavy(rows * columns.size()) + cost::parse(string_bytes));
        char* start = reinterpret_cast<char*>(text.data());
        written = write_lines(columns, types, rows, style, delimiter, marked_column, start);
    }
    return nb::make_tuple(array_prefix(text, written.size), written.bad_row, written.bad_column);
}

}  // namespace

MRGRAPH_SUBMODULE(lines, module) {
    nb::enum_<Style>(module, "Style")
        .value("line", Style::line)
        .value("unquoted", Style::unquoted)
        .value("quoted", Style::quoted)
        .value("json", Style::json);
    module.def("join", &join, nb::arg(), nb::arg(), nb::arg(), nb::arg() = -1);
}

}  // namespace mrgraph
