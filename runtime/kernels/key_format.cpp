// Encodes floats, decimals, bytes, times and Python objects in the format of key_format.hpp.
#include "key_format.hpp"

#include <cmath>

namespace mrgraph {

constexpr int nesting_limit = 100;

void KeyWriter::grow(size_t extra_bytes) {
    size_t capacity = std::max(2 * capacity_, size_ + extra_bytes + 256);
    std::unique_ptr<uint8_t[]> bytes(new uint8_t[capacity]);
    std::copy_n(bytes_.get(), size_, bytes.get());
    bytes_ = std::move(bytes);
    capacity_ = capacity;
}

bool KeyWriter::real(double value) {
    size_t start = size_;
    double magnitude = std::fabs(value);
    if (std::isnan(value)) {
        byte(tag::nan);
    } else if (std::isinf(value)) {
        byte(tag::infinity);
    } else if (magnitude >= 0x1p62) {
        if (magnitude >= double(integer_part_limit)) return false;
        integer_part(uint128(magnitude));
    } else {
        int64_t floor = int64_t(magnitude);
        double fraction = magnitude - double(floor);
        integer_part(floor, fraction != 0);
        if (fraction != 0) word(2 * load(&fraction));
    }
    if (value < 0) complement_from(start);
    return true;
}

bool KeyWriter::ratio(__int128 numerator, uint64_t denominator) {
    size_t start = size_;
    uint128 magnitude = numerator < 0 ? -uint128(numerator) : numerator;
    uint128 floor = magnitude / denominator;
    if (floor >= integer_part_limit) return false;
    uint64_t remainder = magnitude - floor * denominator;
    integer_part(floor, remainder != 0);
    if (remainder) {
        // The fraction lies in [2^-exponent, 2^(1 - exponent)).
        int exponent = __builtin_clzll(remainder) - __builtin_clzll(denominator);
        exponent += remainder << exponent < denominator;
        uint128 scaled = uint128(remainder) << (52 + exponent);
        uint64_t mantissa = scaled / denominator;
        remainder = scaled - uint128(mantissa) * denominator;
        word(2 * ((uint64_t(1022 - exponent) << 52) + mantissa) + (remainder != 0));
    }
    for (bool reversed = true; remainder; reversed = !reversed) {
        size_t term = size_;
        uint64_t next = denominator % remainder;
        integer_part(denominator / remainder, next != 0);
        if (reversed) complement_from(term);
        denominator = remainder;
        remainder = next;
    }
    if (numerator < 0) complement_from(start);
    return true;
}

void KeyWriter::binary(std::string_view value) {
    uint8_t* out = ensure_capacity(2 * value.size() + 2);
    *out++ = tag::bytes;
    for (uint8_t next : value) {
        if (next < 2) *out++ = 1;
        *out++ = next + (next < 2);
    }
    *out++ = 0;
    size_ = out - data();
}

void KeyWriter::temporal(uint8_t kind, int64_t ticks, int64_t ticks_per_second) {
    int64_t seconds = ticks / ticks_per_second, remainder = ticks % ticks_per_second;
    byte(kind);
    integer(seconds - (remainder < 0));
    integer((remainder < 0 ? remainder + ticks_per_second : remainder) *
            (1'000'000'000 / ticks_per_second));
}

void KeyWriter::object(PyObject* value, nb::handle fallback, int depth) {
    if (depth > nesting_limit) {
        PyErr_Format(PyExc_ValueError, "a key may be nested %d deep at most", nesting_limit);
        throw nb::python_error();
    }
    if (try_builtin(value, fallback, depth)) return;
    nb::bytes encoded = nb::cast<nb::bytes>(fallback(nb::handle(value), depth));
    raw({encoded.c_str(), encoded.size()});
}

bool KeyWriter::try_builtin(PyObject* value, nb::handle fallback, int depth) {
    // A subclass is encoded like its base class, unless it overrides equality or ordering.
    auto compares_as = [&](PyTypeObject& base) {
        return Py_TYPE(value)->tp_richcompare == base.tp_richcompare;
    };
    if (PyUnicode_CheckExact(value)) {
        Py_ssize_t size;
        const char* utf8 = PyUnicode_AsUTF8AndSize(value, &size);
        if (utf8) {
            text({utf8, size_t(size)}, utf8 + size);
        } else {
            PyErr_Clear();
            nb::bytes encoded(checked(PyUnicode_AsEncodedString(value, "utf-8", "surrogatepass")));
            text({encoded.c_str(), encoded.size()}, encoded.c_str() + encoded.size());
        }
    } else if (PyLong_Check(value) && compares_as(PyLong_Type)) {
        int overflow;
        int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (overflow) return false;
        integer(number);
    } else if (PyTuple_Check(value) && compares_as(PyTuple_Type)) {
        byte(tag::tuple);
        for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(value); ++at)
            object(PyTuple_GET_ITEM(value, at), fallback, depth + 1);
        byte(0);
    } else if (PyFloat_CheckExact(value)) {
        return real(PyFloat_AS_DOUBLE(value));
    } else if (PyBytes_CheckExact(value)) {
        binary({PyBytes_AS_STRING(value), size_t(PyBytes_GET_SIZE(value))});
    } else if (value == Py_None) {
        byte(tag::null);
    } else {
        return false;
    }
    return true;
}

MRGRAPH_SUBMODULE(key_format, module) {
    auto as_bytes = [](const KeyWriter& out) { return nb::bytes(out.data(), out.size()); };
    module.def(
        "encode_value",
        [=](nb::handle value, nb::handle fallback, int depth) {
            KeyWriter out;
            out.object(value.ptr(), fallback, depth);
            return as_bytes(out);
        },
        nb::arg().none(), nb::arg(), nb::arg());
    module.def("encode_integer_part", [=](uint64_t high, uint64_t low, bool has_fraction) {
        KeyWriter out;
        out.integer_part(uint128(high) << 64 | low, has_fraction);
        return as_bytes(out);
    });
    module.attr("INTEGER_PART_BITS") = 64 + __builtin_ctzll(KeyWriter::integer_part_limit >> 64);
    for (auto [name, value] : {std::pair{"HUGE", tag::huge}, {"COMPLEX", tag::complex},
                               {"DATE", tag::date}, {"NAIVE", tag::naive}, {"AWARE", tag::aware},
                               {"TIME", tag::time}, {"DURATION", tag::duration}, {"SET", tag::set},
                               {"TUPLE", tag::tuple}, {"INSTANCE", tag::instance}})
        module.attr(name) = nb::bytes(&value, 1);
}

}  // namespace mrgraph
