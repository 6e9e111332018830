// Hash partitioning: assigns rows to buckets by key, and orders the rows by bucket.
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
        keys.for_each_chunk([&](size_t start, const Fingerprints& chunk) {
            T* __restrict out = result.data() + start;
            for (size_t row = 0; row < chunk.count; ++row) out[row] = make(chunk.words[row]);
        });
    }
    return result;
}

Out<uint64_t> hashes(const nb::list& columns, nb::handle fallback) {
    return from_fingerprints<uint64_t>({columns, fallback},
                                       [](uint64_t word) { return mix(word); });
}

Out<Row> buckets(const nb::list& columns, nb::handle fallback, Row count, int64_t salt) {
    if (count == 0) throw nb::value_error("the number of buckets must be at least 1");
    uint64_t seed = mix(2 * uint64_t(salt) + 1);
    return from_fingerprints<Row>({columns, fallback}, [=](uint64_t word) {
        return Row(uint128(mix(word ^ seed)) * count >> 64);
    });
}

// A stable counting sort of the rows by group. The rows are divided into contiguous slices, each
// with its own counters. With few groups and one set of counters, each increment would have to wait
// for the previous one.
template <size_t slices>
void counting_sort(const Row* groups, size_t size, size_t count, Row* order, int64_t* bounds) {
    std::vector<Row> counters(slices * count);
    size_t slice_size = size / slices;
    auto each_row = [&, counter = counters.data()](auto visit) {
        for (size_t step = 0; step < slice_size; ++step)
            for (size_t slice = 0, row = step; slice < slices; ++slice, row += slice_size)
                visit(row, counter[groups[row] * slices + slice]);
        for (size_t row = slices * slice_size; row < size; ++row)
            visit(row, counter[groups[row] * slices + slices - 1]);
    };
    each_row([](size_t, Row& counter) { ++counter; });
    Row total = 0;
    for (size_t at = 0; at < counters.size(); ++at) {
        if (at % slices == 0) bounds[at / slices] = total;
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
        Row out_of_range = size >= no_row;
        for (size_t row = 0; row < size; ++row) out_of_range |= group[row] >= count;
        if (out_of_range) throw nb::value_error("a group number is out of range");
        auto sort = count <= 64 ? counting_sort<4> : counting_sort<1>;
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
