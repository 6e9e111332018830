// Keeps the text in a fold's states, which must outlast the records that it came from.
#pragma once

#include <utility>

#include "jit_types.hpp"

namespace mrgraph::jit {

// A view of an array whose first two words are the bytes in use, and the limit on them. Replaced
// text stays in it. When it is full, `runtime/jit/native_states.py` moves the states to a new one.
class StateText {
public:
    StateText() = default;

    explicit StateText(InOut<Word> words) : words_(words) {
        if (words.size() && (words.size() < 2 || 8 * words.size() < padding + words.data()[1]))
            throw nb::value_error("the limit is past the end of the array");
    }

    explicit operator bool() const { return words_.is_valid() && words_.size(); }

    // Copies the text of a value into the array, unless it is there. Returns false if it is full.
    bool keep(const Type* type, Word* words) {
        const Word* resolved = words;
        resolve(type, resolved);
        words += resolved - words;
        if (type->kind == Kind::text || type->kind == Kind::bytes) return keep_text(words);
        for (const Type* child : type->children) {
            if (!keep(child, words)) return false;
            words += child->width;
        }
        return true;
    }

private:
    bool keep_text(Word* text) {
        char* start = reinterpret_cast<char*>(words_.data());
        Word &used = words_.data()[0], limit = words_.data()[1], size = text[1] >> 1;
        if (text[0] - Word(start) <= used) return true;
        if (used + size > limit) return false;
        std::memcpy(start + used, reinterpret_cast<const char*>(text[0]), size);
        text[0] = Word(start + std::exchange(used, used + size));
        return true;
    }

    InOut<Word> words_;
};

}  // namespace mrgraph::jit
