// A set of integers from a narrow range, such as ids, stored as a bitmap. It finds the row of each
// member, and needs a table of rows only for the parts of the range whose members are out of order.
// It never changes once it is built, so it needs no mutex.
#include <algorithm>
#include <stdexcept>

#include "module.hpp"
#include "pages.hpp"

namespace mrgraph {
namespace {

class DenseSet {
public:
    template <class T>
    DenseSet(In<T> values, int64_t low, uint64_t span)
        : low_(low), span_(span), pages_(sizeof(Block) * (span / 32 + 1)) {
        if (values.size() >= unnumbered) throw std::length_error("too many rows for a dense set");
        GilRelease released(cost::simple(values.size() + span / 32));
        bool is_sorted = fill(values.data(), values.size());
        if (size_ == values.size() && !is_sorted) number_rows(values.data(), values.size());
    }

    size_t size() const { return size_; }
    size_t nbytes() const { return pages_.size() + rows_.size(); }

    // The result is meaningful only if the set was built from distinct values within its range.
    template <class T>
    Out<Row> find(In<T> values) const {
        auto rows = allocate<Row>(values.size());
        {
            GilRelease released(cost::simple(values.size()));
            if (rows_.size())
                find_all<true>(values.data(), values.size(), rows.data());
            else
                find_all<false>(values.data(), values.size(), rows.data());
        }
        return rows;
    }

private:
    // 32 bits of the bitmap, whose members are in consecutive rows from `first` on. If `first` has
    // the flag `scattered`, its other bits are instead the position of those rows in `rows_`.
    struct Block {
        uint32_t bits;
        Row first;
    };
    static constexpr Row scattered = Row(1) << 31, unnumbered = scattered - 1;

    // Every value outside the range maps to the bit just past it, which is never set.
    uint64_t bit_of(int64_t value) const { return std::min(uint64_t(value) - low_, span_); }

    static Row members_below(const Block& block, uint64_t bit) {
        return __builtin_popcount(block.bits & ((uint32_t(1) << bit % 32) - 1));
    }

    // Numbers the members as if the values were sorted, and returns whether they are.
    template <class T>
    MRGRAPH_MULTIVERSION bool fill(const T* values, size_t count) {
        Block* blocks = pages_.as<Block>();
        for (size_t row = 0; row < count; ++row) {
            uint64_t bit = bit_of(values[row]);
            blocks[bit / 32].bits |= uint32_t(bit < span_) << bit % 32;
        }
        for (size_t block = 0; block <= span_ / 32; ++block) {
            blocks[block].first = size_;
            size_ += __builtin_popcount(blocks[block].bits);
        }
        return std::is_sorted(values, values + count);
    }

    template <class T>
    MRGRAPH_MULTIVERSION void number_rows(const T* values, size_t count) {
        Block *blocks = pages_.as<Block>(), *end = blocks + span_ / 32 + 1;
        for (Block* block = blocks; block < end; ++block) block->first = unnumbered;
        for (size_t row = 0; row < count; ++row) {
            uint64_t bit = bit_of(values[row]);
            Block& block = blocks[bit / 32];
            // If this wraps around, it has the flag.
            Row first = Row(row) - members_below(block, bit);
            block.first = (block.first == unnumbered) | (block.first == first) ? first : scattered;
        }
        // The first entry is what a lookup reads when it has no use for the table.
        Row entries = 1;
        for (Block* block = blocks; block < end; ++block) {
            if (!(block->first & scattered)) continue;
            block->first = scattered | entries;
            entries += __builtin_popcount(block->bits);
        }
        if (entries == 1) return;
        rows_ = PageBuffer(sizeof(Row) * entries);
        for (size_t row = 0; row < count; ++row) {
            uint64_t bit = bit_of(values[row]);
            const Block& block = blocks[bit / 32];
            rows_.as<Row>()[entry_of(block.first + members_below(block, bit))] = row;
        }
    }

    // Returns the position in `rows_` of a row number that has the flag, and otherwise zero.
    static Row entry_of(Row row) { return row & ~scattered & -(row >> 31); }

    template <bool has_table, class T>
    MRGRAPH_MULTIVERSION void find_all(const T* values, size_t count, Row* __restrict rows) const {
        const Block* blocks = pages_.as<Block>();
        for (size_t index = 0; index < count; ++index) {
            uint64_t bit = bit_of(values[index]);
            uint32_t bits_up_to = blocks[bit / 32].bits << (31 - bit % 32);
            Row absent = (bits_up_to >> 31) - 1;
            Row row = blocks[bit / 32].first + __builtin_popcount(bits_up_to) - 1;
            if constexpr (has_table) {
                row &= ~absent;
                Row listed = rows_.as<Row>()[entry_of(row)];
                row ^= (row ^ listed) & -(row >> 31);
            }
            rows[index] = row | absent;
        }
    }

    uint64_t low_, span_;
    PageBuffer pages_, rows_;
    Row size_ = 0;
};

}  // namespace

MRGRAPH_SUBMODULE(dense_set, module) {
    nb::class_<DenseSet>(module, "DenseSet")
        .def(nb::init<In<int64_t>, int64_t, uint64_t>())
        .def(nb::init<In<int32_t>, int64_t, uint64_t>())
        .def("__len__", &DenseSet::size)
        .def_prop_ro("nbytes", &DenseSet::nbytes)
        .def("find", &DenseSet::find<int64_t>)
        .def("find", &DenseSet::find<int32_t>);
}

}  // namespace mrgraph
