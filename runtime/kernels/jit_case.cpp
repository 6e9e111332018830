// Changing the case of text and classifying it, for compiled code. ASCII goes through vectors, and
// every other character through the running interpreter's Unicode data.
#include "jit_text.hpp"

namespace mrgraph::jit {
namespace {

ByteVector ascii_lower(ByteVector bytes) { return in_range(bytes, 'a', 'z'); }
ByteVector ascii_upper(ByteVector bytes) { return in_range(bytes, 'A', 'Z'); }
ByteVector ascii_alnums(ByteVector bytes) { return ascii_letters(bytes) | ascii_digits(bytes); }

bool is_capital(Py_UCS4 code) { return Py_UNICODE_ISUPPER(code) || Py_UNICODE_ISTITLE(code); }
bool is_cased(Py_UCS4 code) { return Py_UNICODE_ISLOWER(code) || is_capital(code); }

// Case

enum Case { lower, upper, title, swapcase, casefold, capitalize };
constexpr const char* method_names[] = {"lower",    "upper",    "title",
                                        "swapcase", "casefold", "capitalize"};

// What a character turns into, which may be several characters. A size of 0 means unknown.
struct Mapping {
    char bytes[7];
    uint8_t size;
};

// No mapping takes more than this many times the bytes of its character.
constexpr size_t case_growth = 3;

// The C API has no full case mappings, so each one is asked of CPython when it is first needed.
// The GIL guards the table, and only the pages in use take memory. Later planes have no case.
constexpr Py_UCS4 cased_codes = 0x20000;
Mapping mappings[capitalize][cased_codes];

// Falls back if CPython fails, or if its answer does not fit.
__attribute__((noinline)) void learn_mapping(Context* context, Case to, Character character) {
    PyObject* object = PyUnicode_FromOrdinal(character.code);
    PyObject* result = object ? PyObject_CallMethod(object, method_names[to], nullptr) : nullptr;
    Py_ssize_t size = 0;
    const char* bytes = result ? PyUnicode_AsUTF8AndSize(result, &size) : nullptr;
    Mapping& mapping = mappings[to][character.code];
    if (bytes && size_t(size) <= std::min(sizeof mapping.bytes, case_growth * character.size)) {
        std::memcpy(mapping.bytes, bytes, size);
        mapping.size = size;
    }
    Py_XDECREF(object);
    Py_XDECREF(result);
    if (!mapping.size) fall_back(context);
}

constexpr Py_UCS4 capital_sigma = 0x3A3;

// A capital sigma has another lower case at the end of a word. Returns that mapping, or null if a
// neighbor may be one of the marks that Unicode skips when it looks for the word's end.
__attribute__((noinline)) const Mapping* lower_sigma(Text text, size_t at) {
    static constexpr Mapping medial{"\xCF\x83", 2}, final{"\xCF\x82", 2};
    auto is_letter = [](Py_UCS4 code) {
        return (code | 32) - 'a' < 26 || (code >= 0x386 && code <= 0x3CE && is_cased(code));
    };
    auto is_gap = [](Py_UCS4 code) {
        return code <= '@' && code != '\'' && code != '.' && code != ':';
    };
    Py_UCS4 before = at ? character_before(text.data + at).code : ' ';
    Py_UCS4 after = at + 2 < text.size() ? character_at(text.data + at + 2).code : ' ';
    if (is_gap(before) || is_letter(after)) return &medial;
    return is_letter(before) && is_gap(after) ? &final : nullptr;
}

// Changes the ASCII letters among the 16 bytes at `from`. For title and capitalize, `starts` says
// whether the first byte starts a word.
template <Case To>
ByteVector change_ascii(const char* from, bool starts) {
    ByteVector bytes = load(from);
    if (To == upper) return bytes ^ (ascii_lower(bytes) & 32);
    if (To == swapcase) return bytes ^ (ascii_letters(bytes) & 32);
    if (To == lower || To == casefold) return bytes | (ascii_upper(bytes) & 32);
    constexpr ByteVector first_lane = {-1};
    ByteVector capitals = first_lane & splat(-starts);
    if (To == title) capitals |= ~(ascii_letters(load(from - 1)) | first_lane);
    ByteVector case_bits = ascii_letters(bytes) & 32;
    return (bytes | case_bits) ^ (case_bits & capitals);
}

bool is_ascii_letter(char byte) { return uint8_t((byte | 32) - 'a') < 26; }

// Changes the ASCII letters among 32 bytes.
template <Case To>
inline void change_pair(char* out, const char* from, bool starts) {
    const char* middle = from + vector_size;
    ByteVector first = change_ascii<To>(from, starts);
    ByteVector second = change_ascii<To>(middle, To == title && !is_ascii_letter(middle[-1]));
    store(out, first);
    store(out + vector_size, second);
}

template <Case To>
__attribute__((noinline)) Text change_multibyte_case(Context* context, Text text) {
    size_t size = text.size();
    char* out = reserve(context, case_growth * size);
    bool starts = true, multibyte = false;
    for (size_t at = 0; at < size;) {
        change_pair<To>(out, text.data + at, starts);
        size_t run = first_bit(scan<32>(text.data + at, non_ascii) | Mask(1) << 32);
        run = std::min(run, size - at);
        at += run;
        out += run;
        if (run) starts = To == title && !is_ascii_letter(text.data[at - 1]);
        while (at < size && int8_t(text.data[at]) < 0) {
            Character character = character_at(text.data + at);
            if (character.code < cased_codes) {
                Case to = To != title && To != capitalize ? To : starts ? title : lower;
                const Mapping* mapping = &mappings[to][character.code];
                if (!mapping->size) learn_mapping(context, to, character);
                if (character.code == capital_sigma && (to == lower || to == swapcase))
                    mapping = lower_sigma(text, at);
                if (!mapping) return call_str_method(context, text, method_names[To]);
                store(out, *mapping);
                out += mapping->size;
            } else {
                out = copy_bytes(out, text.data + at, character.size);
            }
            at += character.size;
            starts = To == title && !is_cased(character.code);
            multibyte = true;
        }
    }
    return commit_text(context, out, multibyte);
}

template <Case To>
Text change_case(Context* context, const char* s, int64_t s_meta) {
    Text text{s, s_meta};
    if (text.may_be_multibyte()) return change_multibyte_case<To>(context, text);
    char* out = allocate(context, text.size());
    change_pair<To>(out, s, true);
    for (size_t at = 2 * vector_size; at < text.size(); at += 2 * vector_size)
        change_pair<To>(out + at, s + at, To == title && !is_ascii_letter(s[at - 1]));
    return Text::of(out, text.size(), false);
}

// Classes

// Returns whether the text is not empty, `test` passes its ASCII, and `passes` all the rest.
template <class Test, class Passes>
inline bool all_characters(Text text, Test test, Passes passes) {
    size_t at = 0;
    do {
        const char* block = text.data + at;
        Mask others = ~scan<32>(block, test) & low_bits(std::min<size_t>(text.size() - at, 32));
        if (!text.may_be_multibyte()) {
            if (text.size() - at <= 32) return !others & (text.size() != 0);
            if (others) return false;
        } else if (others) {
            if (others & ~scan<32>(block, non_ascii)) return false;
            for (others &= scan<32>(block, character_starts); others; others &= others - 1)
                if (!passes(character_at(block + first_bit(others)).code)) return false;
        }
        at += 32;
    } while (at < text.size());
    return text.size() != 0;
}

// Returns whether the text has a cased character, and all of those are in lower or in upper case.
template <Case Wanted>
bool has_only_case(Text text) {
    Mask found = 0, wrong = 0;
    for (size_t at = 0; at < text.size() && !wrong; at += 32) {
        const char* block = text.data + at;
        Mask inside = low_bits(text.size() - at);
        Mask small = scan<32>(block, ascii_lower) & inside;
        Mask large = scan<32>(block, ascii_upper) & inside;
        found |= small | large;
        wrong = Wanted == lower ? large : small;
        if (!text.may_be_multibyte()) continue;
        Mask leads = scan<32>(block, non_ascii) & scan<32>(block, character_starts) & inside;
        for (; leads && !wrong; leads &= leads - 1) {
            Py_UCS4 code = character_at(block + first_bit(leads)).code;
            if (Wanted == lower ? Py_UNICODE_ISLOWER(code) : Py_UNICODE_ISUPPER(code)) found = 1;
            else wrong = is_cased(code);
        }
    }
    return (found != 0) & !wrong;
}

}  // namespace

MRGRAPH_MULTIVERSION
Text text_lower(Context* context, const char* s, int64_t s_meta) {
    return change_case<lower>(context, s, s_meta);
}
MRGRAPH_EXPORT(text_lower);

Text text_upper(Context* context, const char* s, int64_t s_meta) {
    return change_case<upper>(context, s, s_meta);
}
MRGRAPH_EXPORT(text_upper);

MRGRAPH_MULTIVERSION
Text text_title(Context* context, const char* s, int64_t s_meta) {
    return change_case<title>(context, s, s_meta);
}
MRGRAPH_EXPORT(text_title);

Text text_capitalize(Context* context, const char* s, int64_t s_meta) {
    return change_case<capitalize>(context, s, s_meta);
}
MRGRAPH_EXPORT(text_capitalize);

Text text_swapcase(Context* context, const char* s, int64_t s_meta) {
    return change_case<swapcase>(context, s, s_meta);
}
MRGRAPH_EXPORT(text_swapcase);

Text text_casefold(Context* context, const char* s, int64_t s_meta) {
    return change_case<casefold>(context, s, s_meta);
}
MRGRAPH_EXPORT(text_casefold);

int64_t text_isalpha(Context*, const char* s, int64_t s_meta) {
    return all_characters({s, s_meta}, ascii_letters,
                          [](Py_UCS4 code) { return Py_UNICODE_ISALPHA(code); });
}
MRGRAPH_EXPORT(text_isalpha);

int64_t text_isdigit(Context*, const char* s, int64_t s_meta) {
    return all_characters({s, s_meta}, ascii_digits,
                          [](Py_UCS4 code) { return Py_UNICODE_ISDIGIT(code); });
}
MRGRAPH_EXPORT(text_isdigit);

int64_t text_isdecimal(Context*, const char* s, int64_t s_meta) {
    return all_characters({s, s_meta}, ascii_digits,
                          [](Py_UCS4 code) { return Py_UNICODE_ISDECIMAL(code); });
}
MRGRAPH_EXPORT(text_isdecimal);

int64_t text_isnumeric(Context*, const char* s, int64_t s_meta) {
    return all_characters({s, s_meta}, ascii_digits,
                          [](Py_UCS4 code) { return Py_UNICODE_ISNUMERIC(code); });
}
MRGRAPH_EXPORT(text_isnumeric);

int64_t text_isalnum(Context*, const char* s, int64_t s_meta) {
    return all_characters({s, s_meta}, ascii_alnums,
                          [](Py_UCS4 code) { return Py_UNICODE_ISALNUM(code); });
}
MRGRAPH_EXPORT(text_isalnum);

int64_t text_isspace(Context*, const char* s, int64_t s_meta) {
    return all_characters({s, s_meta}, ascii_spaces,
                          [](Py_UCS4 code) { return Py_UNICODE_ISSPACE(code); });
}
MRGRAPH_EXPORT(text_isspace);

int64_t text_islower(Context*, const char* s, int64_t s_meta) {
    return has_only_case<lower>({s, s_meta});
}
MRGRAPH_EXPORT(text_islower);

int64_t text_isupper(Context*, const char* s, int64_t s_meta) {
    return has_only_case<upper>({s, s_meta});
}
MRGRAPH_EXPORT(text_isupper);

// A cased character must be a capital exactly if it does not follow a cased character.
int64_t text_istitle(Context*, const char* s, int64_t s_meta) {
    Text text{s, s_meta};
    Mask found = 0, wrong = 0, carry = 0;
    for (size_t at = 0; at < text.size() && !wrong; at += 32) {
        Mask inside = low_bits(text.size() - at);
        Mask capitals = scan<32>(s + at, ascii_upper) & inside;
        Mask cased = scan<32>(s + at, ascii_letters) & inside, after_cased = cased << 1 | carry;
        if (text.may_be_multibyte()) {
            Mask leads = scan<32>(s + at, non_ascii) & scan<32>(s + at, character_starts) & inside;
            for (; leads; leads &= leads - 1) {
                Mask bit = leads & -leads;
                auto [code, size] = character_at(s + at + first_bit(leads));
                if (!is_cased(code)) continue;
                if (is_capital(code)) capitals |= bit;
                cased |= bit;
                after_cased |= bit << size;
            }
        }
        found |= cased;
        wrong = capitals ^ (cased & ~after_cased);
        carry = after_cased >> 32;
    }
    return (found != 0) & !wrong;
}
MRGRAPH_EXPORT(text_istitle);

int64_t text_isascii(Context*, const char* s, int64_t s_meta) { return is_ascii({s, s_meta}); }
MRGRAPH_EXPORT(text_isascii);

}  // namespace mrgraph::jit
