// A hash table from keys to group numbers. It uses open addressing with linear probing, over
// buckets of one cache line. Buckets hold fingerprints, and an arena holds the encodings of long
// keys.
//
//   bucket  [5 fingerprints][5 values][count][overflow bits]
//   arena   [group: 4 bytes][size: 4 bytes][encoding]...
//
// A short key's value is its group number. A long key's value is its offset in the arena, in words.
//
// An insertion that finds a bucket full sets one of its overflow bits, chosen by the key's hash,
// and moves to the next bucket. A lookup stops at a bucket where that bit is clear, so a lookup of
// a missing key seldom reads a second cache line.
#include "key_columns.hpp"
#include "pages.hpp"
#include "simd.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace mrgraph {
namespace {

struct alignas(64) Bucket {
    static constexpr uint32_t slots = 5;

    // The fingerprints. No key has the fingerprint 0, so 0 marks an empty slot.
    uint64_t words[slots];
    uint32_t values[slots];
    uint16_t count, overflow;

    // Returns the first slot that holds this fingerprint, or the last slot if none does.
    uint32_t slot_for(uint64_t word) const {
#ifdef __SSE2__
        const __m128i *pairs = reinterpret_cast<const __m128i*>(words),
                      wanted = _mm_set1_epi64x(word);
        __m128i halves =
            _mm_packs_epi32(_mm_cmpeq_epi32(pairs[0], wanted), _mm_cmpeq_epi32(pairs[1], wanted));
        int equal = _mm_movemask_ps(_mm_castsi128_ps(_mm_cmpeq_epi32(halves, _mm_set1_epi32(-1))));
#else
        int equal = (words[0] == word) | (words[1] == word) << 1 | (words[2] == word) << 2 |
                    (words[3] == word) << 3;
#endif
        return __builtin_ctz(equal | 16);
    }
};

// This hash is independent of the one that partitions rows among ranks and buckets. Its top bits
// choose the key's home bucket, where probing starts.
uint32_t hash_of(uint64_t word) {
    return fold_multiply(word, 0x9E3779B97F4A7C15) * 0xD6E8FEB86659FD93 >> 32;
}

uint16_t overflow_bit(uint32_t hash) { return 1 << hash % 16; }

#ifdef MRGRAPH_AVX2
// Handles whole groups of eight rows, and returns the number of rows that were missing. The outputs
// for the rows that were found may be null.
MRGRAPH_AVX2 size_t split_eights(const Row* groups, size_t rows, Row* missing, Row* found,
                                 Row* found_groups) {
    auto to = [](Row* place) { return reinterpret_cast<__m256i*>(place); };
    size_t count = 0;
    for (size_t row = 0; row + 8 <= rows; row += 8) {
        const __m256i first = _mm256_set1_epi32(row),
                      values = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(groups + row));
        const uint8_t mask = _mm256_movemask_ps(
            _mm256_castsi256_ps(_mm256_cmpeq_epi32(values, _mm256_set1_epi32(-1))));
        __m256i positions = _mm256_cvtepu8_epi32(_mm_loadu_si64(&set_bit_positions[mask]));
        _mm256_storeu_si256(to(missing + count), _mm256_add_epi32(positions, first));
        if (found) {
            positions = _mm256_cvtepu8_epi32(_mm_loadu_si64(&set_bit_positions[mask ^ 255]));
            _mm256_storeu_si256(to(found + row - count), _mm256_add_epi32(positions, first));
            _mm256_storeu_si256(to(found_groups + row - count),
                                _mm256_permutevar8x32_epi32(values, positions));
        }
        count += __builtin_popcount(mask);
    }
    return count;
}
#endif

// Lists the rows whose group is `no_row`, and returns their number. If it is given room for them,
// it also lists the other rows and their groups. Each list has room for all rows.
size_t list_missing(const Row* groups, size_t rows, Row* missing, Row* found = nullptr,
                    Row* found_groups = nullptr) {
    size_t row = 0, count = 0;
#ifdef MRGRAPH_AVX2
    if (has_avx2())
        count = split_eights(groups, rows, missing, found, found_groups), row = rows / 8 * 8;
#endif
    for (; row < rows; ++row) {
        missing[count] = row;
        if (found) found[row - count] = row, found_groups[row - count] = groups[row];
        count += groups[row] == no_row;
    }
    return count;
}

class KeyIndex {
public:
    KeyIndex() { rehash(min_buckets); }

    size_t size() const {
        auto lock = mutex_.lock();
        return size_;
    }

    size_t nbytes() const {
        auto lock = mutex_.lock();
        return table_.size() + 8 * arena_peak_;
    }

    size_t peak_nbytes_after(size_t more) const {
        auto lock = mutex_.lock();
        size_t buckets = buckets_;
        while (key_limit(buckets) < size_ + more) buckets *= 2;
        size_t table = sizeof(Bucket) * buckets;
        size_t arena =
            8 * std::max(arena_peak_, arena_used_ + (size_ ? arena_used_ * more / size_ : 0));
        // When the table or arena grows, the old one is freed as it is copied, a huge page at a
        // time.
        size_t copied = table > table_.size() ? table_.size() : 0;
        if (arena > arena_.size()) copied += arena_.size();
        return table + arena + std::min(copied, PageBuffer::huge_page);
    }

    void reserve(size_t keys) {
        auto lock = mutex_.lock();
        if (keys <= key_limit_) return;
        GilRelease released(cost::heavy(size_));
        grow(keys);
    }

    void clear() {
        auto lock = mutex_.lock();
        GilRelease released(size_ ? cost::scan(table_.size()) : 0);
        if (size_) std::memset(table_.as<char>(), 0, table_.size());
        size_ = arena_used_ = 0;
    }

    nb::tuple insert(const nb::list& columns, nb::handle fallback) {
        KeyColumns keys(columns, fallback);
        auto groups = allocate<Row>(keys.rows()), first_rows = allocate<Row>(keys.rows());
        Row* first = first_rows.data();
        {
            auto lock = mutex_.lock();
            GilRelease released(keys.encoding_cost());
            keys.for_each_chunk([&](size_t start, const Fingerprints& chunk) {
                look_up<true>(chunk, groups.data() + start,
                              [&](size_t row) { *first++ = start + row; });
            });
        }
        return nb::make_tuple(groups, array_prefix(first_rows, first - first_rows.data()));
    }

    Out<Row> find(const nb::list& columns, nb::handle fallback) {
        KeyColumns keys(columns, fallback);
        auto groups = allocate<Row>(keys.rows());
        {
            auto lock = mutex_.lock();
            GilRelease released(keys.encoding_cost());
            keys.for_each_chunk([&](size_t start, const Fingerprints& chunk) {
                look_up<false>(chunk, groups.data() + start, [](size_t) {});
            });
        }
        return groups;
    }

private:
    static constexpr size_t min_buckets = 8, prefetch_distance = 64;

    // Small tables have a low load factor (40%) for speed, and large ones a high one (75%) to save
    // memory.
    static size_t key_limit(size_t buckets) {
        return buckets <= 4096 ? 2 * buckets : buckets * 15 / 4;
    }

    void grow(size_t keys) {
        size_t buckets = std::max(2 * buckets_, keys * 4 / 15);
        while (key_limit(buckets) < keys) buckets += buckets / 16 + 1;
        rehash(buckets);
    }

    Bucket* home(uint32_t hash) const { return table_.as<Bucket>() + (hash * buckets_ >> 32); }
    Bucket* next_bucket(Bucket* bucket) const {
        return ++bucket == table_.as<Bucket>() + buckets_ ? table_.as<Bucket>() : bucket;
    }

    // A branch-free pass resolves most short keys in their home buckets. A second pass prefetches
    // for the rows that were not found there, and a third compares the long keys that were. The
    // last resolves what is left, in row order.
    template <bool inserts, class OnInsert>
    void look_up(const Fingerprints& chunk, Row* groups, OnInsert on_insert) {
        Row pending[Fingerprints::capacity], at_home[Fingerprints::capacity];
        probe_home_buckets(chunk, groups);
        const size_t pending_count = list_missing(groups, chunk.count, pending);
        size_t at_home_count = 0;
        for (size_t row = 0; chunk.has_long && row < chunk.count; ++row) {
            at_home[at_home_count] = row;
            at_home_count += (groups[row] != no_row) & chunk.is_long(chunk.words[row]);
        }
        auto prefetch_entry = [&](size_t next) {
            if (next < at_home_count) prefetch_l2(arena_.as<uint64_t>() + groups[at_home[next]]);
        };
        for (size_t next = 0; next < prefetch_distance; ++next) prefetch_entry(next);
        size_t unresolved = 0;
        for (size_t next = 0; next < pending_count; ++next) {
            size_t row = pending[next];
            uint32_t hash = hash_of(chunk.words[row]);
            const Bucket* bucket = home(hash);
            bool probes_next =
                inserts ? bucket->count == Bucket::slots : bucket->overflow & overflow_bit(hash);
            prefetch_l2(bucket + probes_next);
            pending[unresolved] = row;
            unresolved += inserts | probes_next;
        }
        for (size_t next = 0; next < at_home_count; ++next) {
            prefetch_entry(next + prefetch_distance);
            size_t row = at_home[next];
            if (entry_equals(groups[row], chunk.encoding(row))) {
                groups[row] = Row(arena_.as<uint64_t>()[groups[row]]);
            } else {  // Two keys have one fingerprint.
                pending[unresolved++] = row;
                std::sort(pending, pending + unresolved);
            }
        }
        for (size_t next = 0; next < unresolved; ++next) {
            size_t row = pending[next];
            uint64_t word = chunk.words[row];
            uint32_t hash = hash_of(word);
            groups[row] = search(chunk, row, hash);
            if (inserts && groups[row] == no_row) {
                if (size_ == key_limit_) grow(size_ + 1);
                insert_slot(word,
                            chunk.is_long(word) ? append_to_arena(chunk.encoding(row)) : Row(size_),
                            hash);
                groups[row] = size_++;
                on_insert(row);
            }
        }
    }

    // Looks up each row's fingerprint in its home bucket, and writes the slot's value, or `no_row`.
    // Each hash is computed beside an earlier row's lookup, which spreads the prefetches out. No
    // store's address depends on a bucket, since that would hold up the loads after it.
    MRGRAPH_MULTIVERSION void probe_home_buckets(const Fingerprints& chunk,
                                                 Row* __restrict values) const {
        const Bucket *homes[Fingerprints::capacity], *table = table_.as<Bucket>();
        const size_t count = chunk.count, lead = std::min(count, prefetch_distance);
        auto prefetch = [&, buckets = buckets_](size_t row) {
            __builtin_prefetch(homes[row] = table + (hash_of(chunk.words[row]) * buckets >> 32));
        };
        auto probe = [&](size_t row) {
            uint64_t word = chunk.words[row];
            uint32_t slot = homes[row]->slot_for(word);
            values[row] = homes[row]->values[slot] | -Row(homes[row]->words[slot] != word);
        };
        for (size_t row = 0; row < lead; ++row) prefetch(row);
        for (size_t row = lead; row < count; ++row) prefetch(row), probe(row - lead);
        for (size_t row = count - lead; row < count; ++row) probe(row);
    }

    Row search(const Fingerprints& chunk, size_t row, uint32_t hash) const {
        uint64_t word = chunk.words[row];
        for (Bucket* bucket = home(hash);; bucket = next_bucket(bucket)) {
            for (uint32_t slot = bucket->slot_for(word); slot < Bucket::slots; ++slot) {
                if (bucket->words[slot] != word) continue;
                uint32_t value = bucket->values[slot];
                if (!chunk.is_long(word)) return value;
                if (entry_equals(value, chunk.encoding(row)))
                    return Row(arena_.as<uint64_t>()[value]);
            }
            if (!(bucket->overflow & overflow_bit(hash))) return no_row;
        }
    }

    bool entry_equals(uint32_t offset, std::string_view encoding) const {
        const uint64_t* entry = arena_.as<uint64_t>() + offset;
        if (*entry++ >> 32 != encoding.size()) return false;
        // A long key has at least two words.
        uint64_t differences = entry[0] ^ load(encoding.data());
        differences |= entry[1] ^ load(encoding.data() + 8);
        for (size_t at = 16; at < encoding.size(); at += 8)
            differences |= entry[at / 8] ^ load(encoding.data() + at);
        return !differences;
    }

    void insert_slot(uint64_t word, uint32_t value, uint32_t hash) {
        Bucket* bucket = home(hash);
        for (; bucket->count == Bucket::slots; bucket = next_bucket(bucket))
            bucket->overflow |= overflow_bit(hash);
        bucket->words[bucket->count] = word;
        bucket->values[bucket->count++] = value;
    }

    uint32_t append_to_arena(std::string_view encoding) {
        size_t offset = arena_used_, end = offset + 1 + encoding.size() / 8;
        if (end > UINT32_MAX) throw nb::value_error("a hash table can hold at most 32 GiB of keys");
        if (8 * end > arena_.size()) {
            PageBuffer larger(std::max<size_t>(16 * end, 1024));
            for (size_t at = 0; at < 8 * offset; at += PageBuffer::huge_page) {
                size_t size = std::min(PageBuffer::huge_page, 8 * offset - at);
                std::memcpy(larger.as<char>() + at, arena_.as<char>() + at, size);
                arena_.release_before(at + size);
            }
            arena_ = std::move(larger);
        }
        uint64_t* entry = arena_.as<uint64_t>() + offset;
        *entry = uint64_t(encoding.size()) << 32 | size_;
        std::memcpy(entry + 1, encoding.data(), encoding.size());
        arena_used_ = end;
        arena_peak_ = std::max(arena_peak_, end);
        return offset;
    }

    // Home buckets are in hash order at any table size. So the new table fills from the front while
    // the old one is freed from the front.
    void rehash(size_t buckets) {
        if (key_limit(buckets) >= no_row)
            throw nb::value_error("there are too many distinct keys for one hash table");
        PageBuffer old = std::exchange(table_, PageBuffer(sizeof(Bucket) * buckets));
        size_t count = std::exchange(buckets_, buckets);
        key_limit_ = key_limit(buckets);
        constexpr size_t step = 64;
        for (size_t start = 0; size_ && start < count; start += step) {
            uint64_t words[step * Bucket::slots];
            uint32_t values[step * Bucket::slots], filled = 0;
            for (size_t at = start; at < std::min(start + step, count); ++at) {
                const Bucket& bucket = old.as<Bucket>()[at];
                std::memcpy(words + filled, bucket.words, sizeof bucket.words);
                std::memcpy(values + filled, bucket.values, sizeof bucket.values);
                filled += bucket.count;
            }
            for (size_t next = 0; next < filled; ++next)
                insert_slot(words[next], values[next], hash_of(words[next]));
            if (start * sizeof(Bucket) % PageBuffer::huge_page == 0)
                old.release_before(start * sizeof(Bucket));
        }
    }

    PageBuffer table_, arena_;
    size_t buckets_ = 0, size_ = 0, key_limit_ = 0, arena_used_ = 0, arena_peak_ = 0;
    ObjectMutex mutex_;
};

nb::tuple split_found(In<Row> groups) {
    const size_t rows = groups.size();
    auto found_groups = allocate<Row>(rows), found = allocate<Row>(rows),
         missing = allocate<Row>(rows);
    size_t count = rows;
    {
        GilRelease released(cost::simple(rows));
        count -=
            list_missing(groups.data(), rows, missing.data(), found.data(), found_groups.data());
    }
    return nb::make_tuple(array_prefix(found_groups, count), array_prefix(found, count),
                          array_prefix(missing, rows - count));
}

}  // namespace

MRGRAPH_SUBMODULE(key_index, module) {
    nb::class_<KeyIndex>(module, "KeyIndex")
        .def(nb::init<>())
        .def("__len__", &KeyIndex::size)
        .def_prop_ro("nbytes", &KeyIndex::nbytes)
        .def("peak_nbytes_after", &KeyIndex::peak_nbytes_after)
        .def("reserve", &KeyIndex::reserve)
        .def("clear", &KeyIndex::clear)
        .def("insert", &KeyIndex::insert)
        .def("find", &KeyIndex::find);
    module.def("split_found", split_found);
}

}  // namespace mrgraph
