// Copies ranges of rows of flat columns into one block of bytes, and joins blocks into columns.
//
//   block   [rows][columns]
//   column  [Header][validity, if any][values, or offsets from 0 and then the text]
//
// Each bracket is padded to a multiple of 8 bytes. A column's `width` is the bits of one value, or
// 0 for text and bytes. A block does not record the widths.
//
// Values of 32 or 64 bits are *narrowed* if, taken as integers, they lie close together. The block
// then has their distances from the lowest, in fewer bits (frame-of-reference encoding).
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "arrow_view.hpp"

namespace mrgraph {
namespace {

struct Header {
    int64_t base;
    // The bits of each distance from `base`, or 0 if the values are not narrowed.
    uint32_t narrow_width;
    uint32_t has_validity;
};

// Consecutive rows of one column, given by the column's Arrow buffers.
struct Range {
    const uint8_t *validity, *values, *text;
    size_t start, rows;
    Header header = {};

    const int32_t* offsets() const { return reinterpret_cast<const int32_t*>(values) + start; }
};

// The sizes in bytes of a column's buffers. A buffer that it does not have has the size 0.
struct Sizes {
    size_t validity, values, text;
};

size_t padded(size_t size) { return (size + 7) / 8 * 8; }
size_t values_size(size_t rows, size_t width) {
    return width ? (rows * width + 7) / 8 : 4 * (rows + 1);
}

// Arrow's buffers need not be aligned, so values are read and written as bytes.
template <class T>
T value_at(const uint8_t* values, size_t row) {
    T value;
    std::memcpy(&value, values + row * sizeof(T), sizeof(T));
    return value;
}

template <class T>
MRGRAPH_MULTIVERSION void extend_limits(const uint8_t* values, size_t start, size_t stop,
                                        int64_t& lowest, int64_t& highest) {
    T low = value_at<T>(values, start), high = low;
    for (size_t row = start; row < stop; ++row) {
        low = std::min(low, value_at<T>(values, row));
        high = std::max(high, value_at<T>(values, row));
    }
    lowest = std::min<int64_t>(lowest, low), highest = std::max<int64_t>(highest, high);
}

template <class From, class To>
MRGRAPH_MULTIVERSION void add_to_each(const uint8_t* __restrict values, size_t rows, uint64_t shift,
                                      uint8_t* __restrict out) {
    for (size_t row = 0; row < rows; ++row) {
        To value = To(value_at<From>(values, row)) + To(shift);
        std::memcpy(out + row * sizeof(To), &value, sizeof(To));
    }
}

// Calls `visit` with an unsigned integer of 8, 16, 32 or 64 bits.
template <class Visit>
void with_type(size_t width, Visit visit) {
    if (width == 8) return visit(uint8_t());
    if (width == 16) return visit(uint16_t());
    width == 32 ? visit(uint32_t()) : visit(uint64_t());
}

// The ranges of one column that are to be joined. None of them is empty.
struct Column {
    size_t width;
    std::vector<Range> ranges;

    // Chooses the fewest bits for the values. No range may be narrowed already.
    Header narrowest() const {
        // Most columns that cannot be narrowed, such as floats, show it within this many rows.
        constexpr size_t step = 1024;
        if ((width != 32 && width != 64) || ranges.empty()) return {};
        auto extend = width == 32 ? extend_limits<int32_t> : extend_limits<int64_t>;
        int64_t low = INT64_MAX, high = INT64_MIN;
        for (const Range& range : ranges)
            for (size_t at = range.start, stop = at + range.rows; at < stop; at += step) {
                extend(range.values, at, std::min(at + step, stop), low, high);
                if ((uint64_t(high) - uint64_t(low)) >> width / 2) return {};
            }
        uint64_t span = uint64_t(high) - uint64_t(low);
        return {low, span >> 16 ? 32u : span >> 8 ? 16u : 8u, false};
    }

    Sizes sizes(size_t rows, const Header& to = {}) const {
        Sizes sizes{0, values_size(rows, to.narrow_width ? to.narrow_width : width), 0};
        for (const Range& range : ranges) {
            if (range.validity) sizes.validity = values_size(rows, 1);
            if (!width) sizes.text += range.offsets()[range.rows] - range.offsets()[0];
        }
        if (sizes.text > INT32_MAX) throw nb::value_error("a batch must have under 2 GiB of text");
        return sizes;
    }

    // `validity` is null if no range has one.
    void copy(uint8_t* validity, uint8_t* values, uint8_t* text, const Header& to = {}) const {
        if (validity) copy_bits(&Range::validity, validity);
        if (width == 0) return copy_text(reinterpret_cast<int32_t*>(values), text);
        if (width == 1) return copy_bits(&Range::values, values);
        const size_t to_width = to.narrow_width ? to.narrow_width : width;
        for (const Range& range : ranges) {
            const size_t from_width = range.header.narrow_width ? range.header.narrow_width : width;
            const uint8_t* from = range.values + range.start * (from_width / 8);
            const uint64_t shift = uint64_t(range.header.base) - uint64_t(to.base);
            if (from_width == to_width)
                std::memcpy(values, from, range.rows * (width / 8));
            else
                with_type(from_width, [&](auto source) {
                    with_type(to_width, [&](auto target) {
                        add_to_each<decltype(source), decltype(target)>(from, range.rows, shift,
                                                                        values);
                    });
                });
            values += range.rows * (to_width / 8);
        }
    }

    // A range without the bitmap counts as all ones.
    void copy_bits(const uint8_t* Range::*bitmap, uint8_t* out) const {
        unsigned waiting = 0, waiting_count = 0;
        for (const Range& range : ranges) {
            const uint8_t* bits = range.*bitmap;
            for (size_t from = range.start, stop = from + range.rows; from < stop;) {
                unsigned count = std::min(8 - from % 8, stop - from);
                unsigned byte = bits ? bits[from / 8] >> from % 8 : 0xFF;
                waiting |= (byte & ((1u << count) - 1)) << waiting_count;
                from += count, waiting_count += count;
                if (waiting_count >= 8) *out++ = waiting, waiting >>= 8, waiting_count -= 8;
            }
        }
        if (waiting_count) *out = waiting;
    }

    void copy_text(int32_t* end, uint8_t* text) const {
        *end = 0;
        for (const Range& range : ranges) {
            const int32_t *from = range.offsets(), shift = *end - from[0];
            if (size_t length = from[range.rows] - from[0])
                std::memcpy(text + *end, range.text + from[0], length);
            for (size_t row = 1; row <= range.rows; ++row) end[row] = from[row] + shift;
            end += range.rows;
        }
    }
};

// Batches whose rows are ordered by part.
class Runs {
public:
    Runs(std::vector<size_t> widths, size_t parts) : widths_(std::move(widths)), parts_(parts) {}

    void add(const nb::list& arrays, In<int64_t> bounds) {
        const int64_t *first = bounds.data(), *end = first + bounds.size();
        if (arrays.size() != widths_.size() || bounds.size() != parts_ + 1)
            throw nb::value_error("a run has the wrong number of columns or parts");
        if (*first < 0 || !std::is_sorted(first, end)) throw nb::value_error("bounds must rise");
        Run run{{}, {first, end}};
        for (nb::handle array : arrays) {
            size_t width = widths_[run.columns.size()];
            const ArrowView& column = run.columns.emplace_back(array);
            bool is_text = column.format() == "u" || column.format() == "z";
            if (width ? column.array().n_buffers != 2 || column.array().n_children : !is_text)
                throw nb::type_error("a column must be text, bytes or of a fixed width");
            if (size_t(end[-1]) > column.size()) throw nb::value_error("a bound is out of range");
        }
        auto lock = mutex_.lock();
        runs_.push_back(std::move(run));
    }

    nb::tuple pack(size_t part, size_t first_run, size_t max_rows) const {
        if (part >= parts_) throw nb::index_error("there is no such part");
        auto lock = mutex_.lock();
        std::vector<Column> columns;
        for (size_t width : widths_) columns.push_back({width, {}});
        size_t rows = 0, next_run = first_run;
        for (; next_run < runs_.size(); ++next_run) {
            const Run& run = runs_[next_run];
            size_t start = run.bounds[part], count = run.bounds[part + 1] - start;
            if (!count) continue;
            if (rows && rows + count > max_rows) break;
            rows += count;
            for (size_t at = 0; at < columns.size(); ++at)
                columns[at].ranges.push_back(range_of(run.columns[at], start, count));
        }
        auto [block, unpacked_size] = block_of(columns, rows);
        return nb::make_tuple(block, rows, unpacked_size, next_run);
    }

private:
    struct Run {
        std::vector<ArrowView> columns;
        std::vector<int64_t> bounds;
    };

    static Range range_of(const ArrowView& column, size_t start, size_t rows) {
        const ArrowArray& array = column.array();
        auto buffer = [&](int number) {
            return number < array.n_buffers ? static_cast<const uint8_t*>(array.buffers[number])
                                            : nullptr;
        };
        return {column.has_nulls() ? buffer(0) : nullptr, buffer(1), buffer(2),
                array.offset + start, rows};
    }

    // Returns the block, and the bytes that its rows take as Arrow arrays.
    static std::pair<nb::object, size_t> block_of(const std::vector<Column>& columns,
                                                  uint64_t rows) {
        std::vector<Header> headers;
        std::vector<Sizes> sizes;
        size_t total = sizeof rows, unpacked_size = 0;
        {
            GilRelease released(cost::simple(rows * columns.size()));
            for (const Column& column : columns) {
                Header& header = headers.emplace_back(column.narrowest());
                const Sizes& size = sizes.emplace_back(column.sizes(rows, header));
                header.has_validity = size.validity > 0;
                total += sizeof header + padded(size.validity) + padded(size.values) +
                         padded(size.text);
                unpacked_size += size.validity + values_size(rows, column.width) + size.text;
            }
        }
        nb::object block = checked(PyBytes_FromStringAndSize(nullptr, total));
        uint8_t* out = reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(block.ptr()));
        {
            GilRelease released(cost::scan(unpacked_size));
            auto next = [&](size_t size) {
                std::memset(out + size, 0, padded(size) - size);
                return std::exchange(out, out + padded(size));
            };
            std::memcpy(next(sizeof rows), &rows, sizeof rows);
            for (size_t at = 0; at < columns.size(); ++at) {
                std::memcpy(next(sizeof(Header)), &headers[at], sizeof(Header));
                uint8_t *validity = next(sizes[at].validity), *values = next(sizes[at].values);
                columns[at].copy(sizes[at].validity ? validity : nullptr, values,
                                 next(sizes[at].text), headers[at]);
            }
        }
        return {block, unpacked_size};
    }

    std::vector<size_t> widths_;
    size_t parts_;
    std::vector<Run> runs_;
    ObjectMutex mutex_;
};

// Adds a block's ranges to the columns, and returns its number of rows. The block must be one that
// `Runs::pack` made for the same widths, at an address that is a multiple of 8.
size_t read_block(const In<uint8_t>& block, std::vector<Column>& columns) {
    const uint8_t *at = block.data(), *end = at + block.size();
    auto next = [&](size_t size) {
        if (size > size_t(end - at) / 8 * 8) throw nb::value_error("a packed block is too short");
        return std::exchange(at, at + padded(size));
    };
    const uint64_t rows = value_at<uint64_t>(next(sizeof rows), 0);
    if (rows >= no_row) throw nb::value_error("a packed block has too many rows");
    for (Column& column : columns) {
        const Header header = value_at<Header>(next(sizeof(Header)), 0);
        const size_t width = header.narrow_width ? header.narrow_width : column.width;
        Range range{header.has_validity ? next(values_size(rows, 1)) : nullptr,
                    next(values_size(rows, width)), nullptr, 0, rows, header};
        if (!column.width) range.text = next(range.offsets()[rows]);
        if (rows) column.ranges.push_back(range);
    }
    return rows;
}

nb::list unpack(const std::vector<In<uint8_t>>& blocks, const std::vector<size_t>& widths) {
    std::vector<Column> columns;
    for (size_t width : widths) columns.push_back({width, {}});
    size_t rows = 0;
    for (const In<uint8_t>& block : blocks) rows += read_block(block, columns);
    nb::list result;
    for (const Column& column : columns) {
        Sizes sizes = column.sizes(rows);
        nb::list buffers;
        auto add_buffer = [&](size_t size) {
            auto buffer = allocate<uint8_t>(size);
            buffers.append(buffer);
            return buffer.data();
        };
        if (!sizes.validity) buffers.append(nb::none());
        uint8_t* validity = sizes.validity ? add_buffer(sizes.validity) : nullptr;
        uint8_t* values = add_buffer(sizes.values);
        uint8_t* text = column.width ? nullptr : add_buffer(sizes.text);
        result.append(buffers);
        GilRelease released(cost::scan(sizes.values + sizes.text));
        column.copy(validity, values, text);
    }
    return result;
}

}  // namespace

MRGRAPH_SUBMODULE(packing, module) {
    nb::class_<Runs>(module, "Runs")
        .def(nb::init<std::vector<size_t>, size_t>())
        .def("add", &Runs::add)
        .def("pack", &Runs::pack);
    module.def("unpack", unpack);
}

}  // namespace mrgraph
