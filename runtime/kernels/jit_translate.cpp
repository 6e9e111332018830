// Python's str.translate, for compiled code. Besides the table, it takes 128 bytes that say what
// the table does to each ASCII character.
#include "jit_text.hpp"

#ifdef __x86_64__
#include <tmmintrin.h>
#endif

namespace mrgraph::jit {
namespace {

// In the ASCII table, these bytes stand for deletion and for a replacement that is not one byte.
constexpr uint8_t deleted = 0xFE, ask_python = 0xFF;

// Translates the bytes at `from`, and may write 16. Returns how many of them, up to 16, lie before
// the first that is not ASCII or has no plain replacement.
#ifdef __x86_64__
__attribute__((target("ssse3"))) size_t translate_vector(char* out, const char* from,
                                                         const char* table) {
    UnsignedBytes bytes = load<UnsignedBytes>(from);
    __m128i result = _mm_setzero_si128();
    // The index of a byte outside this row exceeds 127, for which a shuffle gives 0.
#pragma GCC unroll 8
    for (uint8_t row = 0; row < 128; row += vector_size) {
        __m128i index = _mm_adds_epu8(__m128i(bytes ^ row), _mm_set1_epi8(0x70));
        result |= _mm_shuffle_epi8(__m128i(load(table + row)), index);
    }
    store(out, ByteVector(result));
    return first_bit(sign_bits(ByteVector(result) | ByteVector(bytes)) | 1 << vector_size);
}

bool has_shuffles() { return __builtin_cpu_supports("ssse3"); }
#else
size_t translate_vector(char*, const char*, const char*) { return 0; }
bool has_shuffles() { return false; }
#endif

// Returns whether the table is known to have no entry for this character.
bool leaves_alone(Context* context, PyObject* table, Py_UCS4 code) {
    if (!PyDict_CheckExact(table)) return false;
    PyObject* key = PyLong_FromLong(code);
    int found = key ? PyDict_Contains(table, key) : -1;
    Py_XDECREF(key);
    if (found < 0) fall_back(context);
    return !found;
}

}  // namespace

MRGRAPH_MULTIVERSION
Text text_translate(Context* context, const char* s, int64_t s_meta, const char* ascii_table,
                    PyObject* table) {
    Text text{s, s_meta};
    auto by_python = [&] { return call_str_method(context, text, "translate", table); };
    char* out = reserve(context, text.size());
    bool multibyte = false;
    for (size_t at = 0; at < text.size();) {
        size_t count = std::min(vector_size, text.size() - at), stop = at + count;
        if (has_shuffles() && translate_vector(out, s + at, ascii_table) >= count) {
            at = stop;
            out += count;
        }
        while (at < stop) {
            if (int8_t(s[at]) >= 0) {
                uint8_t replacement = ascii_table[uint8_t(s[at++])];
                if (replacement == ask_python) return by_python();
                *out = replacement;
                out += replacement != deleted;
                continue;
            }
            auto [code, size] = character_at(s + at);
            if (!leaves_alone(context, table, code)) return by_python();
            store(out, load<uint32_t>(s + at));
            at += size;
            out += size;
            multibyte = true;
        }
    }
    return commit_text(context, out, multibyte);
}
MRGRAPH_EXPORT(text_translate);

}  // namespace mrgraph::jit
