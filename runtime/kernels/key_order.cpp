// Sorts rows by key, encodes keys as comparable bytes, and finds keys among range bounds. The sort
// is a stable MSD radix sort. It sorts on one 64-bit word of the key, and then sorts ties on the
// next.
#include <nanobind/stl/vector.h>

#include "key_columns.hpp"
#include "pages.hpp"

namespace mrgraph {
namespace {

using Kind = KeyColumn::Kind;

struct __attribute__((packed, aligned(4))) Item {
    uint64_t word;
    Row row;
};

void insertion_sort(Item* items, size_t size) {
    for (size_t next = 1; next < size; ++next) {
        Item moving = items[next];
        size_t at = next;
        for (; at && items[at - 1].word > moving.word; --at) items[at] = items[at - 1];
        items[at] = moving;
    }
}

// Partitions on the top bits of the range between the smallest and the largest word, and recurses.
void radix_sort(Item* items, Item* scratch, size_t size) {
    constexpr size_t insertion_limit = 24;
    constexpr int max_bits = 11;
    if (size <= insertion_limit) return insertion_sort(items, size);
    uint64_t low = items[0].word, high = low;
    bool sorted = true;
    for (size_t at = 1; at < size; ++at) {
        uint64_t word = items[at].word;
        sorted &= word >= high;
        low = std::min(low, word);
        high = std::max(high, word);
    }
    if (sorted) return;
    int bits = std::min(max_bits, 64 - __builtin_clzll(size));
    int shift = std::max(0, 64 - __builtin_clzll(high - low) - bits);
    size_t count = ((high - low) >> shift) + 1;
    Row ends[1 << max_bits];
    std::fill_n(ends, count, 0);
    for (size_t at = 0; at < size; ++at) ++ends[(items[at].word - low) >> shift];
    Row total = 0, largest = 0;
    for (size_t digit = 0; digit < count; ++digit) {
        largest = std::max(largest, ends[digit]);
        total += std::exchange(ends[digit], total);
    }
    for (size_t at = 0; at < size; ++at)
        scratch[ends[(items[at].word - low) >> shift]++] = items[at];
    if (shift && largest <= insertion_limit) insertion_sort(scratch, size);
    if (shift && largest > insertion_limit)
        for (size_t digit = 0, start = 0; digit < count; start = ends[digit++])
            radix_sort(scratch + start, items + start, ends[digit] - start);
    std::copy_n(scratch, size, items);
}

// Returns a sortable word: the 7 bytes that start at `from`, and then the number of bytes that
// remain from there. That number is capped at 8, which means that the string continues past this
// word.
uint64_t string_prefix(std::string_view bytes, size_t from, const char* readable) {
    size_t remaining = std::min<size_t>(bytes.size() - from, 8);
    uint64_t word = 0;
    if (readable - bytes.data() >= ptrdiff_t(from + 8))
        word = load(bytes.data() + from);
    else
        std::memcpy(&word, bytes.data() + from, remaining);
    return (big_endian(word) & leading_bytes_mask(remaining) & leading_bytes_mask(7)) | remaining;
}

constexpr uint64_t sign_bit = uint64_t(1) << 63;

uint64_t sortable_bits(double value) {
    if (value != value) return UINT64_MAX;
    value += 0.0;  // Turns -0.0 into 0.0.
    uint64_t bits = load(&value);
    return bits ^ (uint64_t(int64_t(bits) >> 63) | sign_bit);
}

class Sorter {
public:
    // The columns must be Arrow arrays. The caller replaces a list of objects with their encodings.
    Sorter(const KeyColumns& keys, const std::vector<bool>& descending)
        : columns_(keys.columns()), descending_(descending), size_(keys.rows()),
          memory_(2 * size_ * sizeof(Item), 2 * PageBuffer::huge_page), items_(memory_.as<Item>()),
          scratch_(items_ + size_) {}

    void write_order(Row* order) {
        for (size_t row = 0; row < size_; ++row) items_[row].row = row;
        sort({items_, items_ + size_, 0, 0});
        while (!deferred_ties_.empty()) {
            Range range = deferred_ties_.back();
            deferred_ties_.pop_back();
            sort(range);
        }
        for (size_t at = 0; at < size_; ++at) order[at] = items_[at].row;
    }

private:
    // A range of rows whose keys are equal up to, but not including, word number `depth` of
    // `column`.
    struct Range {
        Item *begin, *end;
        size_t column, depth;
    };

    void sort(Range range, int nesting = 0) {
        const KeyColumn& column = columns_[range.column];
        auto refine = [&](Item* begin, Item* end, bool deeper) {
            Range tie{begin, end, range.column + !deeper, deeper ? range.depth + 1 : 0};
            if (end - begin < 2 || tie.column == columns_.size()) return;
            // Deeply nested ties are deferred, so that long equal keys cannot overflow the stack.
            nesting < 32 ? sort(tie, nesting + 1) : deferred_ties_.push_back(tie);
        };
        if (range.depth == 0 && column.has_nulls()) {
            Item* nulls = std::stable_partition(
                range.begin, range.end, [&](Item item) { return !column.is_null(item.row); });
            refine(nulls, range.end, false);
            range.end = nulls;
        }
        uint64_t flip = descending_[range.column] ? UINT64_MAX : 0;
        fill_words(range, flip);
        radix_sort(range.begin, scratch_, range.end - range.begin);

        bool is_bytes = column.kind() == Kind::text || column.kind() == Kind::binary;
        bool has_low_half = column.kind() == Kind::decimal && range.depth == 0;
        if (!is_bytes && !has_low_half && range.column + 1 == columns_.size()) return;
        for (Item *begin = range.begin, *end; begin < range.end; begin = end) {
            for (end = begin + 1; end < range.end && end->word == begin->word;) ++end;
            refine(begin, end, has_low_half || (is_bytes && uint8_t(begin->word ^ flip) == 8));
        }
    }

    void fill_words(const Range& range, uint64_t flip) const {
        const KeyColumn& column = columns_[range.column];
        auto each = [&](auto word_of) {
            for (Item* item = range.begin; item < range.end; ++item)
                item->word = word_of(item->row) ^ flip;
        };
        switch (column.kind()) {
            case Kind::objects:
                throw nb::type_error("a list column must be encoded before it is sorted");
            case Kind::real: return each([&](Row row) { return sortable_bits(column.real(row)); });
            case Kind::text:
            case Kind::binary:
                return each([&](Row row) {
                    return string_prefix(column.bytes(row), 7 * range.depth, column.bytes_end());
                });
            case Kind::decimal:
                if (range.depth)
                    return each([&](Row row) { return uint64_t(column.decimal(row)); });
                return each(
                    [&](Row row) { return uint64_t(column.decimal(row) >> 64) ^ sign_bit; });
            default:
                uint64_t bias = column.is_unsigned() ? 0 : sign_bit;
                return each([&](Row row) { return column.integer(row) ^ bias; });
        }
    }

    const std::vector<KeyColumn>& columns_;
    const std::vector<bool>& descending_;
    size_t size_;
    PageBuffer memory_;
    Item *items_, *scratch_;
    std::vector<Range> deferred_ties_;
};

KeyColumns sort_keys(const nb::list& columns, nb::handle fallback,
                     const std::vector<bool>& descending) {
    if (descending.size() != columns.size())
        throw nb::value_error("each key column needs a sort direction");
    return {columns, fallback};
}

void encode_row(const KeyColumns& keys, const std::vector<bool>& descending, size_t row,
                KeyWriter& out) {
    for (size_t at = 0; at < descending.size(); ++at) {
        size_t start = out.size();
        keys.columns()[at].encode(row, out);
        if (descending[at] && out.data()[start] != tag::null) out.complement_from(start);
    }
}

Out<Row> sort_order(const nb::list& columns, nb::handle fallback,
                    const std::vector<bool>& descending) {
    KeyColumns keys = sort_keys(columns, fallback, descending);
    auto order = allocate<Row>(keys.rows());
    {
        // The sort reads the values directly, so it never calls the fallback encoder.
        GilRelease released(keys.pass_cost());
        Sorter(keys, descending).write_order(order.data());
    }
    return order;
}

nb::tuple encode(const nb::list& columns, nb::handle fallback,
                 const std::vector<bool>& descending) {
    KeyColumns keys = sort_keys(columns, fallback, descending);
    KeyWriter out;
    auto offsets = allocate<int32_t>(keys.rows() + 1);
    offsets.data()[0] = 0;
    Buffer<uint8_t> bytes;
    {
        GilRelease released(keys.encoding_cost());
        for (size_t row = 0; row < keys.rows(); ++row) {
            encode_row(keys, descending, row, out);
            if (out.size() > INT32_MAX)
                throw nb::value_error("the encoded keys of one batch must be under 2 GiB");
            offsets.data()[row + 1] = out.size();
        }
        std::copy_n(out.data(), out.size(), bytes.allocate(out.size()));
    }
    return nb::make_tuple(offsets, bytes.into_array(out.size()));
}

// Returns, for each key, the number of bounds below it and the number at or below it.
nb::tuple search(const nb::list& columns, nb::handle fallback, const std::vector<bool>& descending,
                 const std::vector<nb::bytes>& sorted_bounds) {
    KeyColumns keys = sort_keys(columns, fallback, descending);
    std::vector<std::string_view> bounds;
    std::vector<uint64_t> prefixes;
    for (const nb::bytes& bound : sorted_bounds) {
        bounds.emplace_back(bound.c_str(), bound.size());
        prefixes.push_back(string_prefix(bounds.back(), 0, bound.c_str() + bound.size()));
    }
    prefixes.push_back(UINT64_MAX);
    auto below = allocate<Row>(keys.rows()), not_above = allocate<Row>(keys.rows());
    {
        GilRelease released(keys.encoding_cost());
        // The rows of a block take each step of the binary search together. One row's steps would
        // each have to wait for the one before.
        constexpr size_t block_rows = 64, block_bytes = 1 << 14;
        KeyWriter out;
        size_t ends[block_rows + 1] = {0};
        uint64_t words[block_rows];
        auto key = [&](size_t row) {
            return std::string_view(reinterpret_cast<const char*>(out.data()) + ends[row],
                                    ends[row + 1] - ends[row]);
        };
        for (size_t start = 0, count; start < keys.rows(); start += count) {
            const size_t max_count = std::min(block_rows, keys.rows() - start);
            out.truncate(0);
            for (count = 0; count < max_count && out.size() < block_bytes; ++count) {
                encode_row(keys, descending, start + count, out);
                ends[count + 1] = out.size();
            }
            Row *low = below.data() + start, *high = not_above.data() + start;
            for (size_t row = 0; row < count; ++row) {
                words[row] = string_prefix(key(row), 0, key(row).data() + key(row).size() + 8);
                low[row] = 0;
            }
            for (size_t span = prefixes.size(); span > 1; span -= span / 2) {
                const Row half = span / 2;
                for (size_t row = 0; row < count; ++row)
                    low[row] += -Row(prefixes[low[row] + half - 1] < words[row]) & half;
            }
            for (size_t row = 0; row < count; ++row) {
                high[row] = low[row];
                if (prefixes[low[row]] != words[row]) continue;
                auto [first, last] =
                    std::equal_range(bounds.begin() + low[row], bounds.end(), key(row));
                low[row] = first - bounds.begin(), high[row] = last - bounds.begin();
            }
        }
    }
    return nb::make_tuple(below, not_above);
}

}  // namespace

MRGRAPH_SUBMODULE(key_order, module) {
    module.def("sort_order", sort_order);
    module.def("encode", encode);
    module.def("search", search);
}

}  // namespace mrgraph
