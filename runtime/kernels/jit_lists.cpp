// Grows and sorts the lists of compiled code. `width` is the number of words in an item.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "jit_types.hpp"

namespace mrgraph::jit {
namespace {

void list_grow(Context* context, List* list, int64_t width) {
    int64_t capacity = std::max<int64_t>(16, 2 * list->capacity);
    if (capacity >> 31) fall_back(context);
    if (list->items &&
        reinterpret_cast<char*>(list->items + list->capacity * width) == context->top) {
        allocate<Word>(context, (capacity - list->capacity) * width);
    } else {
        Word* items = allocate<Word>(context, capacity * width);
        std::copy_n(list->items, list->size * width, items);
        list->items = items;
    }
    list->capacity = capacity;
}

// Moves the item at `from` to `to`, and shifts those between them by one place.
void list_move(List* list, int64_t width, int64_t from, int64_t to) {
    Word* items = list->items;
    if (from < to)
        std::rotate(items + from * width, items + (from + 1) * width, items + (to + 1) * width);
    else
        std::rotate(items + to * width, items + from * width, items + (from + 1) * width);
}

template <class T>
int sign_of_difference(T a, T b) {
    return (a > b) - (a < b);
}

bool is_number(Kind kind) { return kind >= Kind::boolean && kind <= Kind::real; }

// Falls back unless the number is exactly a double that has a place in the order.
double as_double(Context* context, const Type& type, Word word) {
    double value = type.kind == Kind::real ? bit_cast<double>(word) : double(int64_t(word));
    if (type.kind == Kind::real ? std::isnan(value) : std::fabs(value) >= 0x1p53)
        fall_back(context);
    return value;
}

// The items of a tuple or a list, one at a time.
struct Items {
    Items(const Type* type, const Word* words) : type(type), words(words) {
        size = type->children.size();
        if (type->kind == Kind::tuple) return;
        const List& list = *reinterpret_cast<const List*>(*words);
        size = list.size, this->words = list.items;
    }

    const Type* type_at(size_t at) const {
        return type->children[type->kind == Kind::tuple ? at : 0];
    }

    const Type* type;
    const Word* words;
    size_t size;
};

// Returns a negative number, 0 or a positive number. It falls back where Python raises TypeError.
int compare(Context* context, const Type* a, const Word* a_words, const Type* b,
            const Word* b_words, bool is_item) {
    resolve(a, a_words), resolve(b, b_words);
    if (is_number(a->kind) && is_number(b->kind)) {
        // NumPy compares a narrow float with a Python number in the narrow type.
        if (!a->cls.is(b->cls)) fall_back(context);
        if (a->kind != Kind::real && b->kind != Kind::real)
            return sign_of_difference<int64_t>(*a_words, *b_words);
        return sign_of_difference(as_double(context, *a, *a_words),
                                  as_double(context, *b, *b_words));
    }
    if (a->kind == b->kind && (a->kind == Kind::text || a->kind == Kind::bytes))
        return Text{reinterpret_cast<const char*>(*a_words), int64_t(a_words[1])}.view().compare(
            Text{reinterpret_cast<const char*>(*b_words), int64_t(b_words[1])}.view());
    if (is_item && a->kind == Kind::none && b->kind == Kind::none) return 0;
    auto is_sequence = [](const Type* type) {
        return type->kind == Kind::tuple || type->kind == Kind::sequence;
    };
    if (!is_sequence(a) || !is_sequence(b) ||
        (a->type() == &PyList_Type) != (b->type() == &PyList_Type))
        fall_back(context);
    Items left(a, a_words), right(b, b_words);
    for (size_t at = 0; at < std::min(left.size, right.size); ++at) {
        a = left.type_at(at), b = right.type_at(at);
        if (int order = compare(context, a, left.words, b, right.words, true)) return order;
        left.words += a->width, right.words += b->width;
    }
    return sign_of_difference(left.size, right.size);
}

// A stable merge sort that allocates nothing, since `is_before` may fall back.
template <class IsBefore>
void merge_sort(uint32_t* order, uint32_t* spare, size_t size, IsBefore is_before) {
    if (size <= 12) {
        for (size_t next = 1, at; next < size; ++next) {
            uint32_t item = order[next];
            for (at = next; at && is_before(item, order[at - 1]); --at) order[at] = order[at - 1];
            order[at] = item;
        }
        return;
    }
    size_t half = size / 2;
    merge_sort(order, spare, half, is_before);
    merge_sort(order + half, spare, size - half, is_before);
    std::copy_n(order, half, spare);
    size_t left = 0, right = half;
    while (left < half && right < size) {
        bool takes_right = is_before(order[right], spare[left]);
        order[left + right - half] = takes_right ? order[right] : spare[left];
        right += takes_right, left += !takes_right;
    }
    std::copy(spare + left, spare + half, order + left + right - half);
}

// Sorts by `keys`, which has a key for each item and may be the list itself. Without NaN the order
// is total, so every stable sort agrees with Python's.
void list_sort(Context* context, List* list, int64_t width, const List* keys, int64_t key_type,
               int64_t reverse) {
    const Type& type = ObjectContext::of(context).types[key_type];
    const size_t size = list->size;
    if (size != size_t(keys->size) || size >> 31) fall_back(context);
    char* start = context->top;
    uint32_t* order = allocate<uint32_t>(context, 2 * size);
    std::iota(order, order + size, 0);
    auto sort = [&](auto is_less) {
        merge_sort(order, order + size, size, [&](uint32_t a, uint32_t b) {
            if (reverse) std::swap(a, b);
            return is_less(keys->items + a * type.width, keys->items + b * type.width);
        });
    };
    if (type.kind == Kind::integer) {
        sort([](const Word* a, const Word* b) { return int64_t(*a) < int64_t(*b); });
    } else if (type.kind == Kind::real) {
        for (size_t at = 0; at < size; ++at) as_double(context, type, keys->items[at]);
        sort([](const Word* a, const Word* b) {
            return bit_cast<double>(*a) < bit_cast<double>(*b);
        });
    } else {
        sort([&](const Word* a, const Word* b) {
            return compare(context, &type, a, &type, b, false) < 0;
        });
    }
    Word* unsorted = allocate<Word>(context, size * width);
    std::copy_n(list->items, size * width, unsorted);
    for (size_t at = 0; at < size; ++at)
        for (int64_t word = 0; word < width; ++word)
            list->items[at * width + word] = unsorted[order[at] * width + word];
    context->top = start;
}

MRGRAPH_EXPORT(list_grow);
MRGRAPH_EXPORT(list_move);
MRGRAPH_EXPORT(list_sort);

}  // namespace
}  // namespace mrgraph::jit
