// The dicts and sets of compiled code.
#include <algorithm>
#include <cmath>

#include "jit_types.hpp"
#include "key_columns.hpp"

namespace mrgraph::jit {
namespace {

// A table of up to this many entries is searched from its start.
constexpr size_t max_unindexed = 8;

// Returns the first `size` bytes of a word. `size` is at most 8.
uint64_t load_part(const char* from, size_t size) {
    return size ? load(from) & ~uint64_t(0) >> (64 - 8 * size) : 0;
}

uint64_t hash_of(Text identity) {
    constexpr uint64_t multiplier = 0x9E3779B97F4A7C15;
    uint64_t hash = identity.meta;
    if (identity.data) {
        size_t at = 0, size = identity.size();
        for (hash *= multiplier; at + 8 < size; at += 8)
            hash = fold_multiply(hash ^ load(identity.data + at), multiplier);
        hash ^= load_part(identity.data + at, size - at);
    }
    return fold_multiply(hash, multiplier) * multiplier >> 32;
}

bool matches(const Word* entry, uint64_t hash, Text identity) {
    const char* data = reinterpret_cast<const char*>(entry[1]);
    if (entry[0] != hash || entry[2] != Word(identity.meta)) return false;
    if (!data || !identity.data) return data == identity.data;
    size_t at = 0, size = identity.size();
    for (; at + 8 < size; at += 8)
        if (load(data + at) != load(identity.data + at)) return false;
    return load_part(data + at, size - at) == load_part(identity.data + at, size - at);
}

Word* find(const Table* table, uint64_t hash, Text identity) {
    if (!table->slots) {
        Word* entry = table->items;
        for (int64_t at = 0; at < table->size; ++at, entry += table->stride)
            if (matches(entry, hash, identity)) return entry;
        return nullptr;
    }
    for (size_t slot = hash; uint32_t number = table->slots[slot & table->mask]; ++slot)
        if (Word* entry = table->items + (number - 1) * table->stride;
            matches(entry, hash, identity))
            return entry;
    return nullptr;
}

void index_entry(Table* table, size_t number) {
    size_t slot = table->items[number * table->stride];
    while (table->slots[slot & table->mask]) ++slot;
    table->slots[slot & table->mask] = number + 1;
}

void reindex(Table* table) {
    if (!table->slots) return;
    std::fill_n(table->slots, table->mask + 1, 0);
    for (int64_t number = 0; number < table->size; ++number) index_entry(table, number);
}

// Sets `value` if the number equals an integer. NaN equals only the very same object.
bool as_integer(Context* context, const Type& type, Word word, Word& value) {
    value = word;
    if (type.kind != Kind::real) return type.kind == Kind::integer || type.kind == Kind::boolean;
    double real = bit_cast<double>(word);
    if (std::isnan(real)) fall_back(context);
    if (!(real >= -0x1p63 && real < 0x1p63) || real != double(int64_t(real))) return false;
    value = int64_t(real);
    return true;
}

// Appends words to the arena that only equal keys share.
void encode(Context* context, const Type* type, const Word* words) {
    auto put = [&](Word word) { *allocate<Word>(context, 1) = word; };
    auto begin = [&](Kind kind, size_t size) { put(size << 8 | Word(kind)); };
    resolve(type, words);
    if (Word value; type->width && as_integer(context, *type, *words, value))
        return begin(Kind::integer, 0), put(value);
    switch (type->kind) {
        case Kind::none: return begin(Kind::none, 0);
        case Kind::real: return begin(Kind::real, 0), put(*words);
        case Kind::text:
        case Kind::bytes: {
            Text text{reinterpret_cast<const char*>(words[0]), int64_t(words[1])};
            begin(type->kind, text.size());
            for (size_t at = 0; at < text.size(); at += 8)
                put(load_part(text.data + at, std::min<size_t>(text.size() - at, 8)));
            return;
        }
        case Kind::tuple:
            begin(Kind::tuple, type->children.size());
            for (const Type* child : type->children)
                encode(context, child, words), words += child->width;
            return;
        case Kind::sequence: {
            if (type->type() != &PyTuple_Type) fall_back(context);
            const List& list = *reinterpret_cast<const List*>(*words);
            begin(Kind::tuple, list.size);
            for (int64_t at = 0; at < list.size; ++at)
                encode(context, type->children[0], list.items + at * type->children[0]->width);
            return;
        }
        default: fall_back(context);
    }
}

// An integer's identity is null and its value. A str's is its bytes, with an even `meta`. Compiled
// code makes those two itself. Any other key's is its encoding, with an odd `meta`.
Text table_identity(Context* context, int64_t type, const Word* words) {
    return identity_of(context, ObjectContext::of(context).types[type], words);
}

Word* table_find(const Table* table, const char* data, int64_t meta) {
    return find(table, hash_of({data, meta}), {data, meta});
}

// Removal takes time in proportion to the table's size, so a large table is left to Python.
void table_remove(Context* context, Table* table, Word* entry) {
    if (table->size > 1024) fall_back(context);
    std::copy(entry + table->stride, table->items + table->size * table->stride, entry);
    --table->size, ++table->version;
    reindex(table);
}

void table_clear(Table* table) {
    table->size = 0, ++table->version;
    reindex(table);
}

MRGRAPH_EXPORT(table_identity);
MRGRAPH_EXPORT(table_find);
MRGRAPH_EXPORT(table_insert);
MRGRAPH_EXPORT(table_remove);
MRGRAPH_EXPORT(table_clear);

}  // namespace

Text identity_of(Context* context, const Type& declared, const Word* words) {
    const Type* type = &declared;
    resolve(type, words);
    if (Word value; type->width && as_integer(context, *type, *words, value))
        return {nullptr, int64_t(value)};
    if (type->kind == Kind::text)
        return {reinterpret_cast<const char*>(words[0]), int64_t(words[1] & ~Word(1))};
    const char* start = context->top;
    encode(context, type, words);
    return Text::of(start, context->top - start, true);
}

void table_reserve(Context* context, Table* table, size_t stride, size_t capacity) {
    if (capacity >> 30) fall_back(context);
    Word* items = allocate<Word>(context, capacity * stride);
    std::copy_n(table->items, table->size * stride, items);
    table->items = items, table->capacity = capacity, table->stride = stride;
    if (capacity <= max_unindexed) return;
    table->mask = (size_t(4) << (63 - __builtin_clzll(capacity - 1))) - 1;
    table->slots = allocate<uint32_t>(context, table->mask + 1);
    reindex(table);
}

// Returns the key's entry. If it is new, the size has grown, and the caller writes its contents.
Word* table_insert(Context* context, Table* table, int64_t stride, const char* data, int64_t meta) {
    uint64_t hash = hash_of({data, meta});
    if (Word* entry = find(table, hash, {data, meta})) return entry;
    if (table->size == table->capacity)
        table_reserve(context, table, stride,
                      std::max<size_t>(max_unindexed, (table->size > 512 ? 2 : 4) * table->size));
    Word* entry = table->items + table->size * stride;
    entry[0] = hash, entry[1] = Word(data), entry[2] = meta;
    if (table->slots) index_entry(table, table->size);
    ++table->size, ++table->version;
    return entry;
}

}  // namespace mrgraph::jit
