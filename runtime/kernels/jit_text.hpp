// What the text functions of compiled code share: vector scans, UTF-8, and writing to the arena.
//
// Scans and copies handle whole vectors, and rely on the padding around every text. So a bit of a
// mask means nothing until it is known to lie within the text.
#pragma once

#include "byte_scan.hpp"
#include "jit_context.hpp"

namespace mrgraph::jit {
inline namespace strings {

// Vectors

using UnsignedBytes = uint8_t __attribute__((vector_size(16)));
constexpr size_t vector_size = sizeof(ByteVector);

template <class T = ByteVector>
inline T load(const char* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
inline void store(char* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

// GCC would broadcast a byte through memory, where the wider load then waits for the store.
inline ByteVector splat(char byte) {
    using Quarters = uint32_t __attribute__((vector_size(16)));
    return ByteVector(Quarters{} + uint8_t(byte) * 0x01010101u);
}

inline ByteVector in_range(ByteVector bytes, uint8_t low, uint8_t high) {
    return ByteVector(UnsignedBytes(bytes) + uint8_t(128 - low)) < int8_t(high - low - 127);
}

inline ByteVector ascii_letters(ByteVector bytes) { return in_range(bytes | 32, 'a', 'z'); }
inline ByteVector ascii_digits(ByteVector bytes) { return in_range(bytes, '0', '9'); }
inline ByteVector ascii_spaces(ByteVector bytes) {
    return in_range(bytes, '\t', '\r') | in_range(bytes, 0x1C, ' ');
}
inline ByteVector non_ascii(ByteVector bytes) { return bytes; }
inline ByteVector character_starts(ByteVector bytes) { return bytes > -65; }

// Returns a mask of the lowest `count` bits, or of all 64.
inline Mask low_bits(size_t count) { return ((Mask(1) << count % 64) - 1) | -Mask(count >= 64); }
inline size_t first_bit(Mask mask) { return unsigned(__builtin_ctzll(mask)); }
inline size_t last_bit(Mask mask) { return 63 ^ unsigned(__builtin_clzll(mask)); }

// Returns the mask of the `Width` bytes at `from` for which `test` gives a negative lane.
template <size_t Width = block_size, class Test>
__attribute__((always_inline)) inline Mask scan(const char* from, Test test) {
    Mask mask = 0;
#pragma GCC unroll 4
    for (size_t part = 0; part < Width; part += vector_size)
        mask |= sign_bits(test(load(from + part))) << part;
    return mask;
}

template <class Test>
inline size_t count_bytes(const char* data, size_t size, Test test) {
    size_t count = 0, at = 0;
    for (; size - at > block_size; at += block_size) count += popcount(scan(data + at, test));
    return count + popcount(scan(data + at, test) & low_bits(size - at));
}

// Returns the first position at which the bytes differ, or at least `size` if there is none.
inline size_t mismatch(const char* a, const char* b, size_t size) {
    for (size_t at = 0;; at += vector_size) {
        size_t same = first_bit(~sign_bits(load(a + at) == load(b + at)));
        if ((same < vector_size) | (at + vector_size >= size)) return at + same;
    }
}

inline bool same_bytes(const char* a, const char* b, size_t size) {
    return mismatch(a, b, size) >= size;
}

// UTF-8

inline bool is_continuation(char byte) { return int8_t(byte) < -64; }

inline bool is_ascii(Text text) {
    if (!text.may_be_multibyte()) return true;
    size_t at = 0;
    for (; text.size() - at > block_size; at += block_size)
        if (scan(text.data + at, non_ascii)) return false;
    return !(scan(text.data + at, non_ascii) & low_bits(text.size() - at));
}

inline size_t length_of(Text text) {
    if (!text.may_be_multibyte()) return text.size();
    return count_bytes(text.data, text.size(), character_starts);
}

// Returns a view of the bytes from `start` up to `stop`.
inline Text part_of(Text text, size_t start, size_t stop) {
    return Text::of(text.data + start, stop - start, text.may_be_multibyte());
}

struct Character {
    Py_UCS4 code;
    size_t size;
};

inline Character character_at(const char* at) {
    Py_UCS4 lead = uint8_t(*at);
    auto rest = [&](int index) { return Py_UCS4(at[index] & 63); };
    if (lead < 0x80) return {lead, 1};
    if (lead < 0xE0) return {(lead & 31) << 6 | rest(1), 2};
    if (lead < 0xF0) return {(lead & 15) << 12 | rest(1) << 6 | rest(2), 3};
    return {(lead & 7) << 18 | rest(1) << 12 | rest(2) << 6 | rest(3), 4};
}

inline Character character_before(const char* end) {
    while (is_continuation(*--end)) {}
    return character_at(end);
}

// Returns the size in bytes of the element that starts at byte `at`.
inline size_t element_size(Text text, size_t at) {
    uint8_t lead = text.data[at];
    return text.may_be_multibyte() ? 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0) : 1;
}

// The bytes that a slice covers. `start` may be greater than `stop`, and is so whenever the slice's
// start lies past the end of the text.
struct Bounds {
    size_t start, stop;
};

// Falls back if it has to walk far through multibyte characters.
Bounds multibyte_bounds(Context* context, Text text, int64_t start, int64_t stop);

inline Bounds bounds_of(Context* context, Text text, int64_t start, int64_t stop) {
    int64_t size = text.size();
    if (text.may_be_multibyte() && (start != 0 || stop < size))
        return multibyte_bounds(context, text, start, stop);
    return {size_t(start < 0 ? std::max<int64_t>(start + size, 0) : start),
            size_t(stop < 0 ? std::max<int64_t>(stop + size, 0) : std::min(stop, size))};
}

// Writing

// From this size on, the C library's wider vectors repay the call.
constexpr size_t long_copy = 256;

// Copies text to the arena's free space, and may write up to 32 more bytes. Returns the copy's end.
inline char* copy_bytes(char* to, const char* from, size_t size) {
    auto copy_pair = [=](size_t at) {
        ByteVector first = load(from + at), second = load(from + at + vector_size);
        store(to + at, first);
        store(to + at + vector_size, second);
    };
    copy_pair(0);
    if (size <= 2 * vector_size) return to + size;
    if (size >= long_copy) std::memcpy(to, from, size);
    else for (size_t at = 2 * vector_size; at < size; at += 2 * vector_size) copy_pair(at);
    return to + size;
}

// Fills part of the arena's free space, and may write up to 32 more bytes. Returns the part's end.
inline char* fill_bytes(char* to, char byte, size_t size) {
    store(to, splat(byte));
    store(to + vector_size, splat(byte));
    if (size > 2 * vector_size) std::memset(to, byte, size);
    return to + size;
}

// Takes the text that was written from the arena's top up to `end`.
inline Text commit_text(Context* context, const char* end, bool may_be_multibyte) {
    Text text = Text::of(context->top, end - context->top, may_be_multibyte);
    commit(context, text.size());
    return text;
}

// Builds a text of unknown size at the arena's top. Nothing else may be allocated meanwhile.
class TextWriter {
public:
    explicit TextWriter(Context* context)
        : context_(context), end_(context->top), limit_(context->limit) {}

    void append(Text text) {
        if (text.size() > size_t(limit_ - end_)) fall_back(context_);
        end_ = copy_bytes(end_, text.data, text.size());
        flags_ |= text.meta;
    }

    Text finish() { return commit_text(context_, end_, flags_ & 1); }

private:
    Context* context_;
    char *end_, *limit_;
    int64_t flags_ = 0;
};

// Rare cases

// Returns a new reference to the text as a `str`.
inline PyObject* new_str(Context* context, Text text) {
    PyObject* object = PyUnicode_DecodeUTF8(text.data, text.size(), nullptr);
    if (!object) fall_back(context);
    return object;
}

// Calls a method of `str` that returns a `str`, and copies the result to the arena.
__attribute__((noinline)) inline Text call_str_method(Context* context, Text text, const char* name,
                                                      PyObject* argument = nullptr) {
    PyObject* object = new_str(context, text);
    PyObject* result = PyObject_CallMethod(object, name, argument ? "(O)" : nullptr, argument);
    Py_DECREF(object);
    Py_ssize_t size = 0;
    const char* bytes = result ? PyUnicode_AsUTF8AndSize(result, &size) : nullptr;
    bool fits = bytes && size <= context->limit - context->top;
    bool multibyte = fits && size != PyUnicode_GetLength(result);
    if (fits) std::memcpy(context->top, bytes, size);
    Py_XDECREF(result);
    if (!fits) fall_back(context);
    return commit_text(context, context->top + size, multibyte);
}

}  // namespace strings
}  // namespace mrgraph::jit
