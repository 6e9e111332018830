// Hashing rows into buckets, and putting each bucket's rows side by side.
#include <utility>

#include "key_columns.hpp"

namespace mrgraph {
namespace {

// The finaliser of SplitMix64.
uint64_t mix(uint64_t word) {
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    return word ^ word >> 31;
}

template <class T, class Make>
Out<T> from_fingerprints(const KeyColumns& keys, Make make) {
    auto result = allocate<T>(keys.rows());
    {
        GilRelease released(keys.encoding_cost());
        keys.each_run([&](size_t start, const Fingerprints& run) {
            T* __restrict out = result.data() + start;
            for (size_t row = 0; row < run.count; ++row) out[row] = make(run.words[row]);
        });
    }
    return result;
}

Out<uint64_t> hashes(const nb::list& columns, nb::handle rare) {
    return from_fingerprints<uint64_t>({columns, rare}, [](uint64_t word) { return mix(word); });
}

Out<Row> buckets(const nb::list& columns, nb::handle rare, Row count, int64_t salt) {
    if (count == 0) throw nb::value_error("there must be a bucket");
    uint64_t seed = mix(2 * uint64_t(salt) + 1);
    return from_fingerprints<Row>(
        {columns, rare}, [=](uint64_t word) { return Row(uint128(mix(word ^ seed)) * count >> 64); });
}

// Each of `lanes` stretches of the rows has counters of its own. With few groups, a single set
// would make every row wait for the one before.
template <size_t lanes>
void place_rows(const Row* groups, size_t size, size_t count, Row* order, int64_t* bounds) {
    std::vector<Row> counters(lanes * count);
    size_t stretch = size / lanes;
    auto each_row = [&, counter = counters.data()](auto visit) {
        for (size_t step = 0; step < stretch; ++step)
            for (size_t lane = 0, row = step; lane < lanes; ++lane, row += stretch)
                visit(row, counter[groups[row] * lanes + lane]);
        for (size_t row = lanes * stretch; row < size; ++row)
            visit(row, counter[groups[row] * lanes + lanes - 1]);
    };
    each_row([](size_t, Row& counter) { ++counter; });
    Row total = 0;
    for (size_t at = 0; at < counters.size(); ++at) {
        if (at % lanes == 0) bounds[at / lanes] = total;
        total += std::exchange(counters[at], total);
    }
    bounds[count] = total;
    each_row([&](size_t row, Row& counter) { order[counter++] = row; });
}

nb::tuple group_rows(In<Row> groups, Row count) {
    const Row* group = groups.data();
    size_t size = groups.size();
    auto order = allocate<Row>(size);
    auto bounds = allocate<int64_t>(size_t(count) + 1);
    {
        GilRelease released(cost::simple(size + count));
        Row outside = size >= no_row;
        for (size_t row = 0; row < size; ++row) outside |= group[row] >= count;
        if (outside) throw nb::value_error("a group number is out of range");
        auto sort = count <= 64 ? place_rows<4> : place_rows<1>;
        sort(group, size, count, order.data(), bounds.data());
    }
    return nb::make_tuple(order, bounds);
}

}  // namespace

MRGRAPH_SUBMODULE(key_buckets, module) {
    module.def("hashes", hashes);
    module.def("buckets", buckets);
    module.def("group_rows", group_rows);
}

}  // namespace mrgraph
