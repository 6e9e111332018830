// A perfect hash of keys whose columns are integers from narrow ranges. A key's *slot* is the
// number whose digits are its columns' offsets into their ranges.
#include "group_numbers.hpp"

namespace mrgraph {
namespace {

template <class T>
MRGRAPH_MULTIVERSION bool append_digits(Row* __restrict slots, const T* values, size_t count,
                                        int64_t low, Row span) {
    uint64_t outside = 0;
    for (size_t row = 0; row < count; ++row) {
        uint64_t digit = uint64_t(int64_t(values[row])) - uint64_t(low);
        outside |= digit >= span;
        slots[row] = slots[row] * span + Row(digit);
    }
    return !outside;
}

template <class T>
bool add_column(InOut<Row> slots, In<T> values, int64_t low, Row span) {
    if (slots.size() != values.size()) throw nb::value_error("expected a value for each row");
    GilRelease released(cost::simple(slots.size()));
    return append_digits(slots.data(), values.data(), slots.size(), low, span);
}

// A table of up to this many entries stays in the CPU cache, so it needs no prefetching.
constexpr size_t cached_entries = 1 << 15, prefetch_distance = 96;

// `slots` has `readable` entries, of which the first `rows` are looked up.
void gather(const Row* __restrict entries, size_t size, const Row* slots, size_t rows,
            size_t readable, Row* __restrict groups) {
    size_t row = 0;
    if (size > cached_entries && rows + prefetch_distance <= readable)
        for (; row < rows; ++row) {
            __builtin_prefetch(entries + slots[row + prefetch_distance]);
            groups[row] = entries[slots[row]] - 1;
        }
    for (; row < rows; ++row) groups[row] = entries[slots[row]] - 1;
}

MRGRAPH_MULTIVERSION bool has_no_row(const Row* groups, size_t rows) {
    Row last = 0;
    for (size_t row = 0; row < rows; ++row) last = std::max(last, groups[row]);
    return last == no_row;
}

// The table holds each slot's group number plus one, or 0 if the slot has not been seen. Such slots
// get the group numbers from `next_group` on.
nb::tuple look_up(InOut<Row> table, In<Row> slots, Row next_group) {
    constexpr size_t chunk = 256;
    const size_t rows = slots.size();
    auto groups = allocate<Row>(rows), first_rows = allocate<Row>(rows);
    size_t unseen = 0;
    {
        GilRelease released(cost::simple(rows));
        check_groups(slots, table.size());
        const Row* slot = slots.data();
        Row *entries = table.data(), *out = groups.data(), *first = first_rows.data();
        for (size_t start = 0; start < rows; start += chunk) {
            const size_t count = std::min(chunk, rows - start);
            gather(entries, table.size(), slot + start, count, rows - start, out + start);
            if (!has_no_row(out + start, count)) continue;
            for (size_t row = start; row < start + count; ++row) {
                if (out[row] != no_row) continue;
                Row& entry = entries[slot[row]];
                if (!entry) {
                    first[unseen++] = row;
                    entry = next_group + unseen;
                }
                out[row] = entry - 1;
            }
        }
    }
    return nb::make_tuple(groups, array_prefix(first_rows, unseen));
}

// The directory holds each page's number plus one, or 0 if the page has not been seen. Such pages
// get the numbers from `pages` on.
nb::tuple compact(InOut<Row> directory, In<Row> slots, unsigned page_bits, Row pages) {
    if (page_bits >= 32) throw nb::value_error("a page must have under 2^32 slots");
    const size_t rows = slots.size();
    auto places = allocate<Row>(rows);
    {
        GilRelease released(cost::simple(rows));
        check_groups(slots, std::min<size_t>(directory.size() << page_bits, no_row));
        const Row *slot = slots.data(), in_page = (Row(1) << page_bits) - 1;
        Row *entries = directory.data(), *out = places.data(), count = pages;
        for (size_t row = 0; row < rows; ++row) {
            Row& entry = entries[slot[row] >> page_bits];
            if (__builtin_expect(!entry, 0)) entry = ++count;
            out[row] = (entry - 1) << page_bits | (slot[row] & in_page);
        }
        pages = count;
    }
    return nb::make_tuple(places, pages);
}

}  // namespace

MRGRAPH_SUBMODULE(perfect_hash, module) {
    module.def("add_column", add_column<int32_t>);
    module.def("add_column", add_column<int64_t>);
    module.def("look_up", look_up);
    module.def("compact", compact);
}

}  // namespace mrgraph
