// Converts between Python lists and Arrow arrays, and takes (gathers) rows from either.
#include <array>
#include <cstring>
#include <string>

#include "arrow_view.hpp"
#include "record_note.hpp"
#include "simd.hpp"

namespace mrgraph {
namespace {

PyObject** items_of(const nb::list& list) { return PySequence_Fast_ITEMS(list.ptr()); }

template <class Make>
nb::object make_list(size_t size, Make make) {
    nb::object list = checked(PyList_New(size));
    for (size_t row = 0; row < size; ++row)
        PyList_SET_ITEM(list.ptr(), row, checked(make(row)).release().ptr());
    return list;
}

nb::object pack_integers(PyObject** items, size_t size) {
    auto values = allocate<int64_t>(size);
    for (size_t row = 0; row < size; ++row) {
        int overflow;
        values.data()[row] = PyLong_AsLongLongAndOverflow(items[row], &overflow);
        if (overflow) return nb::none();
    }
    return nb::make_tuple("int64", values);
}

nb::object pack_floats(PyObject** items, size_t size) {
    auto values = allocate<double>(size);
    for (size_t row = 0; row < size; ++row) values.data()[row] = PyFloat_AS_DOUBLE(items[row]);
    return nb::make_tuple("float64", values);
}

// `view` returns an item's bytes, or a null pointer if the item cannot be stored as bytes.
template <class View>
nb::object pack_strings(const char* type, PyObject** items, size_t size, View view) {
    auto offsets = allocate<int32_t>(size + 1);
    size_t total = offsets.data()[0] = 0;
    for (size_t row = 0; row < size; ++row) {
        std::string_view text = view(items[row]);
        total += text.size();
        if (!text.data() || total > INT32_MAX) return nb::none();
        offsets.data()[row + 1] = total;
    }
    auto bytes = allocate<uint8_t>(total);
    for (size_t row = 0; row < size; ++row) {
        std::string_view text = view(items[row]);
        std::memcpy(bytes.data() + offsets.data()[row], text.data(), text.size());
    }
    return nb::make_tuple(type, offsets, bytes);
}

std::string_view utf8_of(PyObject* item) {
    if (PyUnicode_IS_COMPACT_ASCII(item))
        return {static_cast<const char*>(PyUnicode_DATA(item)), size_t(PyUnicode_GET_LENGTH(item))};
    Py_ssize_t size;
    const char* data = PyUnicode_AsUTF8AndSize(item, &size);
    if (data) return {data, size_t(size)};
    PyErr_Clear();  // UTF-8 cannot encode a lone surrogate, so the column stays a list.
    return {};
}

std::string_view bytes_of(PyObject* item) {
    return {PyBytes_AS_STRING(item), size_t(PyBytes_GET_SIZE(item))};
}

nb::object pack(const nb::list& list) {
    PyObject** items = items_of(list);
    size_t size = list.size();
    if (size == 0) return nb::none();
    PyTypeObject* type = Py_TYPE(items[0]);
    for (size_t row = 1; row < size; ++row)
        if (Py_TYPE(items[row]) != type) return nb::none();
    if (type == &PyLong_Type) return pack_integers(items, size);
    if (type == &PyFloat_Type) return pack_floats(items, size);
    if (type == &PyUnicode_Type) return pack_strings("string", items, size, utf8_of);
    if (type == &PyBytes_Type) return pack_strings("binary", items, size, bytes_of);
    return nb::none();
}

nb::object unpack(nb::handle array) {
    ArrowView column(array);
    auto each = [&](auto make) {
        return make_list(column.size(), [&](size_t row) {
            return column.is_null(row) ? Py_NewRef(Py_None) : make(row);
        });
    };
    auto strings = [&](PyObject* (*make)(const char*, Py_ssize_t)) {
        return each([&](size_t row) {
            std::string_view text = column.text<int32_t>(row);
            return make(text.empty() ? "" : text.data(), text.size());
        });
    };
    if (column.format() == "l")
        return each([&](size_t row) { return PyLong_FromLongLong(column.values<int64_t>()[row]); });
    if (column.format() == "g")
        return each([&](size_t row) { return PyFloat_FromDouble(column.values<double>()[row]); });
    if (column.format() == "u") return strings(PyUnicode_FromStringAndSize);
    if (column.format() == "z") return strings(PyBytes_FromStringAndSize);
    return nb::none();
}

nb::tuple unzip(const nb::list& pairs) {
    PyObject** items = items_of(pairs);
    for (size_t row = 0; row < pairs.size(); ++row) check_pair_for(items[row], items[row]);
    auto side = [&](int position) {
        return make_list(pairs.size(), [&](size_t row) {
            return Py_NewRef(PySequence_Fast_GET_ITEM(items[row], position));
        });
    };
    return nb::make_tuple(side(0), side(1));
}

bool has_instance(const nb::list& values, nb::handle type) {
    PyObject** items = items_of(values);
    for (size_t row = 0, count = values.size(); row < count; ++row)
        if (reinterpret_cast<PyObject*>(Py_TYPE(items[row])) == type.ptr()) return true;
    return false;
}

nb::object take_objects(const nb::list& list, In<Row> rows) {
    return make_list(rows.size(), [&](size_t position) {
        Row row = rows.data()[position];
        return Py_XNewRef(row == no_row ? Py_None : PyList_GetItem(list.ptr(), row));
    });
}

constexpr size_t prefetch_distance = 64;
// A column of up to this size is taken to be in the CPU cache, so it needs no prefetching.
constexpr size_t cached_bytes = 1 << 20;

MRGRAPH_MULTIVERSION bool all_in_range(const ArrowView& column, const Row* rows, size_t size) {
    Row last = 0;
    for (size_t position = 0; position < size; ++position) last = std::max(last, rows[position]);
    return last < column.size();
}

template <class T, size_t words = 1>
nb::object take_fixed(const ArrowView& column, const Row* rows, size_t size) {
    const auto* values = column.values<std::array<T, words>>();
    auto taken = allocate<T>(words * size);
    {
        GilRelease released(cost::simple(size));
        T* out = taken.data();
        size_t position = 0;
        if (column.size() * sizeof *values > cached_bytes)
            for (; position + prefetch_distance < size; ++position) {
                prefetch_l2(values + rows[position + prefetch_distance]);
                std::memcpy(out + words * position, values + rows[position], sizeof *values);
            }
        for (; position < size; ++position)
            std::memcpy(out + words * position, values + rows[position], sizeof *values);
    }
    return nb::make_tuple(taken);
}

// Copies the chosen strings to `out`. `ends` holds the offset at which each one ends there.
void copy_strings(const ArrowView& column, const Row* rows, size_t size, const int32_t* ends,
                  size_t total, uint8_t* out) {
    // A short string is copied as a fixed 16 bytes, if both buffers have room for that.
    constexpr size_t copy_size = 16;
    const int32_t* starts = column.values<int32_t>();
    const char* source = column.bytes();
    size_t source_end = size ? starts[column.size()] : 0;
    for (size_t position = 0, to = 0; position < size; to = ends[position++]) {
        size_t from = starts[rows[position]], length = ends[position] - to;
        if (length <= copy_size && from + copy_size <= source_end && to + copy_size <= total)
            std::memcpy(out + to, source + from, copy_size);
        else if (length)
            std::memcpy(out + to, source + from, length);
    }
}

nb::object take_strings(const ArrowView& column, const Row* rows, size_t size) {
    const int32_t* starts = column.values<int32_t>();
    const size_t mean_length = (starts[column.size()] - starts[0]) / column.size();
    auto offsets = allocate<int32_t>(size + 1);
    int32_t* ends = offsets.data() + 1;
    size_t total = ends[-1] = 0;
    Buffer<uint8_t> bytes;
    {
        GilRelease released(cost::simple(2 * size) + cost::scan(mean_length * size));
        for (size_t position = 0; position < size; ++position)
            ends[position] = total += starts[rows[position] + 1] - starts[rows[position]];
        if (total <= INT32_MAX)
            copy_strings(column, rows, size, ends, total, bytes.allocate(total));
    }
    if (total > INT32_MAX) return nb::none();
    return nb::make_tuple(offsets, bytes.into_array(total));
}

Out<uint8_t> take_bits(const ArrowView& column, int buffer, const Row* rows, size_t size) {
    auto taken = allocate<uint8_t>((size + 7) / 8);
    {
        GilRelease released(cost::simple(size));
        const auto* bits = static_cast<const uint8_t*>(column.array().buffers[buffer]);
        const size_t offset = column.array().offset;
        auto pack = [&, out = taken.data()](size_t start, size_t count) {
            unsigned byte = 0;
            for (size_t bit = 0; bit < count; ++bit) {
                size_t from = offset + rows[start + bit];
                byte |= (bits[from / 8] >> from % 8 & 1) << bit;
            }
            out[start / 8] = byte;
        };
        for (size_t start = 0; start + 8 <= size; start += 8) pack(start, 8);
        if (size % 8) pack(size / 8 * 8, size % 8);
    }
    return taken;
}

nb::object take_values(const ArrowView& column, const In<Row>& rows) {
    const Row* wanted = rows.data();
    std::string_view format = column.format();
    auto begins = [&](std::string_view start) { return format.substr(0, start.size()) == start; };
    if (format == "l" || format == "L" || format == "g" || begins("ts") || begins("tD"))
        return take_fixed<uint64_t>(column, wanted, rows.size());
    if (format == "i" || format == "I" || format == "f" || format == "tdD")
        return take_fixed<uint32_t>(column, wanted, rows.size());
    if (format == "s" || format == "S") return take_fixed<uint16_t>(column, wanted, rows.size());
    if (format == "c" || format == "C") return take_fixed<uint8_t>(column, wanted, rows.size());
    if (format == "b") return nb::make_tuple(take_bits(column, 1, wanted, rows.size()));
    // The format of a decimal has a third number only if its width is not 128 bits.
    if (begins("d:") && format.find(',') == format.rfind(','))
        return take_fixed<uint64_t, 2>(column, wanted, rows.size());
    if (format == "u" || format == "z") return take_strings(column, wanted, rows.size());
    return nb::none();
}

nb::object take_native(nb::handle array, In<Row> rows) {
    ArrowView column(array);
    // An empty column has no row in range, so the functions above never see one.
    if (!all_in_range(column, rows.data(), rows.size())) return nb::none();
    nb::object values = take_values(column, rows);
    if (values.is_none()) return values;
    if (!column.has_nulls() || !column.array().buffers[0])
        return nb::make_tuple(nb::none(), values);
    return nb::make_tuple(take_bits(column, 0, rows.data(), rows.size()), values);
}

MRGRAPH_MULTIVERSION size_t write_set_bits(const uint8_t* bytes, size_t size, Row* rows) {
    // The positions are widened to rows beforehand, which saves that step for each byte.
    static constexpr auto positions = [] {
        std::array<std::array<Row, 8>, 256> table{};
        for (size_t byte = 0; byte < 256; ++byte)
            for (size_t at = 0; at < 8; ++at)
                table[byte][at] = uint8_t(set_bit_positions[byte] >> 8 * at);
        return table;
    }();
    Row* out = rows;
    for (size_t at = 0; at < size; ++at) {
        const std::array<Row, 8> set = positions[bytes[at]];
        for (size_t bit = 0; bit < 8; ++bit) out[bit] = set[bit] + Row(8 * at);
        out += __builtin_popcount(bytes[at]);
    }
    return out - rows;
}

Out<Row> set_bits(In<uint8_t> bitmap) {
    if (bitmap.size() > no_row / 8) throw nb::value_error("a batch must have under 2^32 - 1 rows");
    auto rows = allocate<Row>(8 * bitmap.size());
    size_t count;
    {
        GilRelease released(cost::simple(bitmap.size()));
        count = write_set_bits(bitmap.data(), bitmap.size(), rows.data());
    }
    return array_prefix(rows, count);
}

}  // namespace

MRGRAPH_SUBMODULE(columns, module) {
    module.def("pack", pack);
    module.def("unpack", unpack);
    module.def("unzip", unzip);
    module.def("has_instance", has_instance);
    module.def("take_objects", take_objects);
    module.def("take_native", take_native);
    module.def("set_bits", set_bits);
}

}  // namespace mrgraph
