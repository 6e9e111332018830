// Distinct integers that lie close together, such as ids: a bit for each number in their span.
#include <algorithm>

#include "module.hpp"
#include "pages.hpp"

namespace mrgraph {
namespace {

class DenseSet {
public:
    DenseSet(In<int64_t> values, int64_t low, uint64_t span)
        : low_(low), span_(span), pages_(sizeof(Block) * (span / 32 + 1)) {
        GilRelease released(cost::simple(values.size() + span / 32));
        fill(values.data(), values.size());
    }

    size_t size() const { return size_; }
    size_t nbytes() const { return pages_.size(); }

    Out<Row> find(In<int64_t> values) const {
        auto ranks = allocate<Row>(values.size());
        {
            GilRelease released(cost::simple(values.size()));
            rank_all(values.data(), values.size(), ranks.data());
        }
        return ranks;
    }

private:
    struct Block {
        uint32_t members;
        Row before;
    };

    // All numbers outside the span share the place just past it, which is never a member.
    uint64_t place_of(int64_t value) const { return std::min(uint64_t(value) - low_, span_); }

    MRGRAPH_HOT void fill(const int64_t* values, size_t count) {
        Block* blocks = pages_.as<Block>();
        for (size_t row = 0; row < count; ++row) {
            uint64_t place = place_of(values[row]);
            blocks[place / 32].members |= uint32_t(place < span_) << place % 32;
        }
        for (size_t block = 0; block <= span_ / 32; ++block) {
            blocks[block].before = size_;
            size_ += __builtin_popcount(blocks[block].members);
        }
    }

    MRGRAPH_HOT void rank_all(const int64_t* values, size_t count, Row* __restrict ranks) const {
        const Block* blocks = pages_.as<Block>();
        for (size_t row = 0; row < count; ++row) {
            uint64_t place = place_of(values[row]);
            uint32_t through = blocks[place / 32].members << (31 - place % 32);
            Row absent = (through >> 31) - 1;
            ranks[row] = (blocks[place / 32].before + __builtin_popcount(through) - 1) | absent;
        }
    }

    uint64_t low_, span_;
    Pages pages_;
    Row size_ = 0;
};

}  // namespace

MRGRAPH_SUBMODULE(dense_set, module) {
    nb::class_<DenseSet>(module, "DenseSet")
        .def(nb::init<In<int64_t>, int64_t, uint64_t>())
        .def("__len__", &DenseSet::size)
        .def_prop_ro("nbytes", &DenseSet::nbytes)
        .def("find", &DenseSet::find);
}

}  // namespace mrgraph
