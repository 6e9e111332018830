// Python's int() and float() of text, for compiled code. Both return 0 for a ValueError.
#include <cmath>

#include "jit_text.hpp"
#include "plain_decimal.hpp"

namespace mrgraph::jit {
namespace {

// These are fewer than the spaces of str.strip.
bool is_number_space(char c) { return c == ' ' || uint8_t(c - '\t') < 5; }

// A number's text, without the ASCII spaces around it and its sign.
struct Numeral {
    const char *start, *end;
    bool negative = false;

    explicit Numeral(Text text) : start(text.data), end(text.data + text.size()) {
        while (start < end && is_number_space(*start)) ++start;
        while (start < end && is_number_space(end[-1])) --end;
        if (start < end && is_sign(*start)) negative = *start++ == '-';
    }
};

// Returns whether a text may still be a number, though the ASCII syntax stopped at `at`. What
// follows may be an underscore, a digit of another script, or spaces next to a multibyte one.
bool may_be_unusual_number(Text text, const char* at, const char* end) {
    if (at < end && *at == '_') return true;
    if (!text.may_be_multibyte()) return false;
    while (at < end && is_number_space(*at)) ++at;
    if (at == end || int8_t(*at) >= 0) return false;
    Py_UCS4 code = character_at(at).code;
    return Py_UNICODE_ISSPACE(code) || Py_UNICODE_ISDECIMAL(code);
}

// Clears a ValueError, and falls back on any other exception.
int64_t not_a_number(Context* context) {
    if (!PyErr_ExceptionMatches(PyExc_ValueError)) fall_back(context);
    PyErr_Clear();
    return 0;
}

__attribute__((noinline)) int64_t int_by_python(Context* context, Text text, int64_t base,
                                                int64_t* out) {
    PyObject* object = new_str(context, text);
    PyObject* number = PyObject_CallFunction(reinterpret_cast<PyObject*>(&PyLong_Type), "OL",
                                             object, static_cast<long long>(base));
    Py_DECREF(object);
    if (!number) return not_a_number(context);
    int overflow;
    *out = PyLong_AsLongLongAndOverflow(number, &overflow);
    Py_DECREF(number);
    if (overflow) fall_back(context);
    return 1;
}

__attribute__((noinline)) int64_t float_by_python(Context* context, Text text, double* out) {
    PyObject* object = new_str(context, text);
    PyObject* number = PyFloat_FromString(object);
    Py_DECREF(object);
    if (!number) return not_a_number(context);
    *out = PyFloat_AsDouble(number);
    Py_DECREF(number);
    return 1;
}

// Returns the value of eight digits, given as bytes from 0 to 9.
uint64_t eight_digit_value(uint64_t word) {
    word = (word * (10 << 8 | 1)) >> 8 & 0x00FF00FF00FF00FF;
    word = (word * (100 << 16 | 1)) >> 16 & 0x0000FFFF0000FFFF;
    return (word * (uint64_t(10000) << 32 | 1)) >> 32;
}

// Appends a run of digits to `value`, which may wrap around. Returns the end of the run.
const char* append_digits(const char* at, const char* end, uint64_t& value) {
    for (;; at += 8) {
        size_t count = first_bit(~sign_bits(ascii_digits(load(at))));
        size_t taken = std::min({count, size_t(end - at), size_t(8)}), shift = 32 - 4 * taken;
        uint64_t digits = (load<uint64_t>(at) & 0x0F0F0F0F0F0F0F0F) << shift << shift;
        value = value * digit_scales[taken] + eight_digit_value(digits);
        if (taken < 8) return at + taken;
    }
}

// Returns at least 36 for a byte that is no digit in any base.
unsigned digit_value(char c) {
    unsigned digit = uint8_t(c - '0'), letter = uint8_t((c | 32) - 'a') + 10;
    return digit < 10 ? digit : letter;
}

__attribute__((noinline)) int64_t parse_any_int(Context* context, Text text, int64_t base,
                                                int64_t* out) {
    if (base < 2 || base > 36) return int_by_python(context, text, base, out);
    auto [at, end, negative] = Numeral(text);
    char prefix = base == 16 ? 'x' : base == 8 ? 'o' : base == 2 ? 'b' : 0;
    if (end - at >= 2 && at[0] == '0' && (at[1] | 32) == prefix) at += 2;
    const char* first = at;
    uint64_t value = 0;
    bool overflow = false;
    for (unsigned digit; at < end && (digit = digit_value(*at)) < base; ++at) {
        overflow |= __builtin_mul_overflow(value, uint64_t(base), &value);
        overflow |= __builtin_add_overflow(value, digit, &value);
    }
    if (at < end)
        return may_be_unusual_number(text, at, end) && int_by_python(context, text, base, out);
    // CPython limits the number of digits, even if they are zeros.
    if (size_t(at - first) > 64) return int_by_python(context, text, base, out);
    if (overflow || value > uint64_t(INT64_MAX) + negative) fall_back(context);
    *out = negative ? -value : value;
    return at != first;
}

// Returns the size of the name of a non-finite float at `start`, in any case, or 0.
size_t non_finite_size(const char* start, const char* end) {
    uint64_t letters = load<uint64_t>(start) | 0x2020202020202020;
    for (std::string_view name : {"infinity", "inf", "nan"})
        if (name.size() <= size_t(end - start) && !std::memcmp(&letters, name.data(), name.size()))
            return name.size();
    return 0;
}

__attribute__((noinline)) int64_t parse_any_float(Context* context, Text text, double* out) {
    auto [start, end, negative] = Numeral(text);
    auto result = [&, negative = negative](double size) {
        *out = negative ? -size : size;
        return 1;
    };
    uint64_t mantissa = 0;
    const char* at = start < end && is_digit(*start) ? append_digits(start, end, mantissa) : start;
    int64_t digits = at - start, exponent = 0;
    if (at < end && *at == '.') {
        const char* fraction = at + 1;
        at = append_digits(fraction, end, mantissa);
        exponent = fraction - at;
        digits -= exponent;
    }
    bool complete = digits > 0, small_power = true;
    if (complete && at < end && (*at | 32) == 'e') {
        bool negative_power = *++at == '-';
        const char* first = at += at < end && is_sign(*at);
        uint64_t power = 0;
        at = append_digits(first, end, power);
        complete = at > first;
        small_power = at - first < 10;
        if (small_power) exponent += negative_power ? -power : power;
    }
    if (at < end || !complete) {
        if (size_t word = non_finite_size(start, end)) {
            at = start + word;
            if (at == end) return result((*start | 32) == 'n' ? NAN : INFINITY);
        }
        return may_be_unusual_number(text, at, end) && float_by_python(context, text, out);
    }
    double value;
    if (digits <= 19 && small_power && scale(mantissa, exponent, value)) return result(value);
#ifdef __cpp_lib_to_chars
    if (small_power && std::from_chars(start, end, value).ec == std::errc()) return result(value);
#endif
    return float_by_python(context, text, out);
}

}  // namespace

MRGRAPH_MULTIVERSION
int64_t text_to_int(Context* context, const char* s, int64_t s_meta, int64_t base, int64_t* out) {
    Text text{s, s_meta};
    const char* end = s + text.size();
    // A field of fixed width has spaces in front.
    if (*s == ' ') s += first_bit(~sign_bits(load(s) == ' '));
    size_t negative = *s == '-', count = end - s - negative;
    const char* first = s + negative;
    if (base != 10 || count - 1 >= vector_size ||
        first_bit(~sign_bits(ascii_digits(load(first)))) < count)
        return parse_any_int(context, text, base, out);
    // The window ends with the digits, and the bytes before them become zeros.
    static constexpr uint64_t ramp[] = {0, 0, 0x0F0F0F0F0F0F0F0F, 0x0F0F0F0F0F0F0F0F};
    const char* keep = reinterpret_cast<const char*>(ramp) + count;
    uint64_t high = eight_digit_value(load<uint64_t>(end - 16) & load<uint64_t>(keep));
    uint64_t low = eight_digit_value(load<uint64_t>(end - 8) & load<uint64_t>(keep + 8));
    *out = ((high * 100'000'000 + low) ^ -negative) + negative;
    return 1;
}
MRGRAPH_EXPORT(text_to_int);

MRGRAPH_MULTIVERSION
int64_t text_to_float(Context* context, const char* s, int64_t s_meta, double* out) {
    Text text{s, s_meta};
    if (plain_decimal(s, s + text.size(), '.', *out)) return 1;
    return parse_any_float(context, text, out);
}
MRGRAPH_EXPORT(text_to_float);

}  // namespace mrgraph::jit
