// A set of integers from a narrow range, such as ids, stored as a bitmap with a rank index. It
// never changes once it is built, so it needs no mutex.
#include <algorithm>

#include "module.hpp"
#include "pages.hpp"

namespace mrgraph {
namespace {

class DenseSet {
public:
    template <class T>
    DenseSet(In<T> values, int64_t low, uint64_t span)
        : low_(low), span_(span), pages_(sizeof(Block) * (span / 32 + 1)) {
        GilRelease released(cost::simple(values.size() + span / 32));
        fill(values.data(), values.size());
    }

    size_t size() const { return size_; }
    size_t nbytes() const { return pages_.size(); }

    template <class T>
    Out<Row> find(In<T> values) const {
        auto ranks = allocate<Row>(values.size());
        {
            GilRelease released(cost::simple(values.size()));
            rank_all(values.data(), values.size(), ranks.data());
        }
        return ranks;
    }

private:
    // 32 bits of the bitmap, and the number of bits that are set in all earlier blocks.
    struct Block {
        uint32_t bits;
        Row rank;
    };

    // Every value outside the range maps to the bit just past it, which is never set.
    uint64_t bit_of(int64_t value) const { return std::min(uint64_t(value) - low_, span_); }

    template <class T>
    MRGRAPH_MULTIVERSION void fill(const T* values, size_t count) {
        Block* blocks = pages_.as<Block>();
        for (size_t row = 0; row < count; ++row) {
            uint64_t bit = bit_of(values[row]);
            blocks[bit / 32].bits |= uint32_t(bit < span_) << bit % 32;
        }
        for (size_t block = 0; block <= span_ / 32; ++block) {
            blocks[block].rank = size_;
            size_ += __builtin_popcount(blocks[block].bits);
        }
    }

    template <class T>
    MRGRAPH_MULTIVERSION void rank_all(const T* values, size_t count, Row* __restrict ranks) const {
        const Block* blocks = pages_.as<Block>();
        for (size_t row = 0; row < count; ++row) {
            uint64_t bit = bit_of(values[row]);
            uint32_t bits_up_to = blocks[bit / 32].bits << (31 - bit % 32);
            Row absent = (bits_up_to >> 31) - 1;
            ranks[row] = (blocks[bit / 32].rank + __builtin_popcount(bits_up_to) - 1) | absent;
        }
    }

    uint64_t low_, span_;
    PageBuffer pages_;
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
