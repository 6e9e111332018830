// A set of 64-bit keys that may claim to have keys that it lacks, but never the reverse. It is an
// exact bitmap if the keys' range is narrow enough, and otherwise a Bloom filter in which each key
// sets four bits of one word. It never changes once it is built, so it needs no mutex.
#include <algorithm>

#include "key_columns.hpp"
#include "pages.hpp"

namespace mrgraph {
namespace {

class KeyFilter {
public:
    KeyFilter(In<int64_t> keys, size_t max_bitmap_bytes) {
        const int64_t *first = keys.data(), *last = first + keys.size();
        GilRelease released(cost::simple(keys.size()));
        if (first != last) {
            auto [low, high] = std::minmax_element(first, last);
            low_ = *low, last_bit_ = uint64_t(*high) - uint64_t(*low);
        }
        is_exact_ = last_bit_ / 8 < std::max<size_t>(max_bitmap_bytes, 1);
        word_count_ = (is_exact_ ? (last_bit_ + 1) / 64 : keys.size() / keys_per_word) + 1;
        pages_ = PageBuffer(8 * word_count_);
        uint64_t* words = pages_.as<uint64_t>();
        for (const int64_t* key = first; key != last; ++key) {
            if (is_exact_) {
                words[bit_of(*key) / 64] |= uint64_t(1) << bit_of(*key) % 64;
            } else {
                uint64_t hash = hash_of(*key);
                words[word_of(hash)] |= bits_of(hash);
            }
        }
    }

    bool is_exact() const { return is_exact_; }
    size_t nbytes() const { return pages_.size(); }

    template <class T>
    Out<Row> select(In<T> keys) const {
        if (keys.size() >= no_row) throw nb::value_error("a batch must have under 2^32 - 1 rows");
        auto rows = allocate<Row>(keys.size());
        size_t count;
        {
            GilRelease released(cost::simple(keys.size()));
            count = write_rows(keys.data(), keys.size(), rows.data());
        }
        return array_prefix(rows, count);
    }

private:
    // With 16 bits for each key, about one absent key in 200 passes.
    static constexpr size_t keys_per_word = 4;

    // Every key outside the range maps to the bit just past it, which is never set.
    uint64_t bit_of(int64_t key) const { return std::min(uint64_t(key) - low_, last_bit_ + 1); }
    static uint64_t hash_of(int64_t key) {
        return fold_multiply(key, 0x9E3779B97F4A7C15) * 0xD6E8FEB86659FD93;
    }
    size_t word_of(uint64_t hash) const { return uint128(hash) * word_count_ >> 64; }
    static uint64_t bits_of(uint64_t hash) {
        auto bit = [=](int shift) { return uint64_t(1) << (hash >> shift & 63); };
        return bit(8) | bit(14) | bit(20) | bit(26);
    }

    template <class T>
    MRGRAPH_MULTIVERSION size_t write_rows(const T* keys, size_t size, Row* __restrict rows) const {
        const uint64_t* words = pages_.as<uint64_t>();
        size_t count = 0;
        if (is_exact_) {
            // The bits' positions come first, in a loop that the compiler can vectorize.
            constexpr size_t chunk = 512;
            const uint64_t low = low_, past_last = last_bit_ + 1;
            for (size_t start = 0; start < size; start += chunk) {
                const size_t length = std::min(chunk, size - start);
                uint64_t bits[chunk];
                for (size_t at = 0; at < length; ++at)
                    bits[at] = std::min(uint64_t(int64_t(keys[start + at])) - low, past_last);
#pragma GCC unroll 8
                for (size_t at = 0; at < length; ++at) {
                    rows[count] = start + at;
                    count += words[bits[at] / 64] >> bits[at] % 64 & 1;
                }
            }
        } else {
            for (size_t row = 0; row < size; ++row) {
                uint64_t hash = hash_of(keys[row]), bits = bits_of(hash);
                rows[count] = row;
                count += (words[word_of(hash)] & bits) == bits;
            }
        }
        return count;
    }

    uint64_t low_ = 0, last_bit_ = 0;
    size_t word_count_;
    bool is_exact_;
    PageBuffer pages_;
};

}  // namespace

MRGRAPH_SUBMODULE(key_filter, module) {
    nb::class_<KeyFilter>(module, "KeyFilter")
        .def(nb::init<In<int64_t>, size_t>())
        .def_prop_ro("is_exact", &KeyFilter::is_exact)
        .def_prop_ro("nbytes", &KeyFilter::nbytes)
        .def("select", &KeyFilter::select<int64_t>)
        .def("select", &KeyFilter::select<int32_t>);
}

}  // namespace mrgraph
