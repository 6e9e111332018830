// From key to group number: a table of fingerprints in buckets, each one cache line.
//
//   bucket [5 words][5 values][count][passed]    A short key's value is its group.
//   arena  [group: 4][size: 4][encoding]...      A long key's value is its place here, in words.
//
// A key that finds its bucket full goes on to the next, and leaves a bit in `passed`. So a search
// for an absent key seldom reads a second line.
#include "key_columns.hpp"
#include "pages.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace mrgraph {
namespace {

struct alignas(64) Bucket {
    static constexpr uint32_t slots = 5;

    // The word 0 is no key's, and marks a free slot.
    uint64_t words[slots];
    uint32_t values[slots];
    uint16_t count, passed;

    // The first slot with that word; the last if there is none.
    uint32_t slot_for(uint64_t word) const {
#ifdef __SSE2__
        const __m128i *pairs = reinterpret_cast<const __m128i*>(words), wanted = _mm_set1_epi64x(word);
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

// Unrelated to the hash that picks ranks and buckets. Its top bits are a key's home.
uint32_t hash_of(uint64_t word) {
    return fold_multiply(word, 0x9E3779B97F4A7C15) * 0xD6E8FEB86659FD93 >> 32;
}

uint16_t passing_bit(uint32_t hash) { return 1 << hash % 16; }

class KeyIndex {
public:
    KeyIndex() { rebuild(fewest_buckets); }

    size_t size() const {
        auto lock = mutex_.lock();
        return size_;
    }

    size_t nbytes() const {
        auto lock = mutex_.lock();
        return table_.size() + 8 * arena_peak_;
    }

    size_t nbytes_with(size_t more) const {
        auto lock = mutex_.lock();
        size_t buckets = buckets_;
        while (key_limit(buckets) < size_ + more) buckets *= 2;
        size_t table = sizeof(Bucket) * buckets;
        size_t arena = 8 * std::max(arena_peak_, arena_used_ + (size_ ? arena_used_ * more / size_ : 0));
        // What grows is freed as it is copied, a huge page at a time.
        size_t copied = table > table_.size() ? table_.size() : 0;
        if (arena > arena_.size()) copied += arena_.size();
        return table + arena + std::min(copied, Pages::huge);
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

    nb::tuple insert(const nb::list& columns, nb::handle rare) {
        KeyColumns keys(columns, rare);
        auto groups = allocate<Row>(keys.rows()), firsts = allocate<Row>(keys.rows());
        Row* first = firsts.data();
        {
            auto lock = mutex_.lock();
            GilRelease released(keys.encoding_cost());
            keys.each_run([&](size_t start, const Fingerprints& run) {
                look_up<true>(run, groups.data() + start,
                              [&](size_t row) { *first++ = start + row; });
            });
        }
        return nb::make_tuple(groups, front_of(firsts, first - firsts.data()));
    }

    Out<Row> find(const nb::list& columns, nb::handle rare) {
        KeyColumns keys(columns, rare);
        auto groups = allocate<Row>(keys.rows());
        {
            auto lock = mutex_.lock();
            GilRelease released(keys.encoding_cost());
            keys.each_run([&](size_t start, const Fingerprints& run) {
                look_up<false>(run, groups.data() + start, [](size_t) {});
            });
        }
        return groups;
    }

private:
    static constexpr size_t fewest_buckets = 8, ahead = 96;

    // Small tables stay sparse, for speed; large ones fill up, for memory.
    static size_t key_limit(size_t buckets) { return buckets <= 4096 ? 2 * buckets : buckets * 15 / 4; }

    void grow(size_t keys) {
        size_t buckets = std::max(2 * buckets_, keys * 4 / 15);
        while (key_limit(buckets) < keys) buckets += buckets / 16 + 1;
        rebuild(buckets);
    }

    Bucket* home(uint32_t hash) const { return table_.as<Bucket>() + (hash * buckets_ >> 32); }
    Bucket* after(Bucket* bucket) const {
        return ++bucket == table_.as<Bucket>() + buckets_ ? table_.as<Bucket>() : bucket;
    }

    // Most rows are settled in their home buckets, with no branch. The rest follow in row order.
    template <bool adds, class Added>
    void look_up(const Fingerprints& run, Row* groups, Added added) {
        uint16_t left[Fingerprints::capacity];
        size_t left_count = settle_at_home(run, groups, left), doubts = 0;
        for (size_t next = 0; next < left_count; ++next) {
            size_t row = left[next];
            uint64_t word = run.words[row];
            uint32_t hash = hash_of(word);
            const Bucket* bucket = home(hash);
            bool is_here = run.has_long && bucket->words[bucket->slot_for(word)] == word;
            bool goes_on = adds ? bucket->count == Bucket::slots : bucket->passed & passing_bit(hash);
            const void* wanted[] = {bucket + goes_on, arena_.as<uint64_t>() + groups[row]};
            prefetch_far(wanted[is_here]);
            groups[row] = no_row;
            left[doubts] = row;
            doubts += adds | is_here | goes_on;
        }
        for (size_t next = 0; next < doubts; ++next) {
            size_t row = left[next];
            uint64_t word = run.words[row];
            uint32_t hash = hash_of(word);
            groups[row] = search(run, row, hash);
            if (adds && groups[row] == no_row) {
                if (size_ == key_limit_) grow(size_ + 1);
                place(word, run.is_long(word) ? store(run.encoding(row)) : Row(size_), hash);
                groups[row] = size_++;
                added(row);
            }
        }
    }

    // Gives each row the value that its word has at home. Lists those that are not there, or long.
    MRGRAPH_HOT size_t settle_at_home(const Fingerprints& run, Row* __restrict values,
                                      uint16_t* __restrict left) const {
        const Bucket* homes[Fingerprints::capacity + ahead];
        const size_t count = run.count;
        size_t left_count = 0;
        for (size_t row = 0; row < count; ++row) homes[row] = home(hash_of(run.words[row]));
        std::fill_n(homes + count, ahead, home(0));
        for (size_t row = 0; row < ahead; ++row) prefetch_far(homes[row]);
        auto settle = [&](auto has_long) {
            for (size_t row = 0; row < count; ++row) {
                prefetch_far(homes[row + ahead]);
                uint64_t word = run.words[row];
                uint32_t slot = homes[row]->slot_for(word);
                values[row] = homes[row]->values[slot];
                left[left_count] = row;
                left_count += (homes[row]->words[slot] != word) | (has_long && run.is_long(word));
            }
        };
        run.has_long ? settle(std::true_type()) : settle(std::false_type());
        return left_count;
    }

    Row search(const Fingerprints& run, size_t row, uint32_t hash) const {
        uint64_t word = run.words[row];
        for (Bucket* bucket = home(hash);; bucket = after(bucket)) {
            for (uint32_t slot = bucket->slot_for(word); slot < Bucket::slots; ++slot) {
                if (bucket->words[slot] != word) continue;
                uint32_t value = bucket->values[slot];
                if (!run.is_long(word)) return value;
                if (holds(value, run.encoding(row))) return Row(arena_.as<uint64_t>()[value]);
            }
            if (!(bucket->passed & passing_bit(hash))) return no_row;
        }
    }

    bool holds(uint32_t place, std::string_view encoding) const {
        const uint64_t* entry = arena_.as<uint64_t>() + place;
        if (*entry++ >> 32 != encoding.size()) return false;
        for (size_t at = 0; at < encoding.size(); at += 8)
            if (*entry++ != load(encoding.data() + at)) return false;
        return true;
    }

    void place(uint64_t word, uint32_t value, uint32_t hash) {
        Bucket* bucket = home(hash);
        for (; bucket->count == Bucket::slots; bucket = after(bucket)) bucket->passed |= passing_bit(hash);
        bucket->words[bucket->count] = word;
        bucket->values[bucket->count++] = value;
    }

    uint32_t store(std::string_view encoding) {
        size_t place = arena_used_, end = place + 1 + encoding.size() / 8;
        if (end > UINT32_MAX) throw nb::value_error("one table holds 32 GiB of keys at most");
        if (8 * end > arena_.size()) {
            Pages larger(std::max<size_t>(16 * end, 1024));
            for (size_t at = 0; at < 8 * place; at += Pages::huge) {
                size_t size = std::min(Pages::huge, 8 * place - at);
                std::memcpy(larger.as<char>() + at, arena_.as<char>() + at, size);
                arena_.release_before(at + size);
            }
            arena_ = std::move(larger);
        }
        uint64_t* entry = arena_.as<uint64_t>() + place;
        *entry = uint64_t(encoding.size()) << 32 | size_;
        std::memcpy(entry + 1, encoding.data(), encoding.size());
        arena_used_ = end;
        arena_peak_ = std::max(arena_peak_, end);
        return place;
    }

    // Homes keep their order, so the new table fills from the front as the old one is freed.
    void rebuild(size_t buckets) {
        if (key_limit(buckets) >= no_row) throw nb::value_error("too many distinct keys for one table");
        Pages old = std::exchange(table_, Pages(sizeof(Bucket) * buckets));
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
            for (size_t next = 0; next < filled; ++next) place(words[next], values[next], hash_of(words[next]));
            if (start * sizeof(Bucket) % Pages::huge == 0) old.release_before(start * sizeof(Bucket));
        }
    }

    Pages table_, arena_;
    size_t buckets_ = 0, size_ = 0, key_limit_ = 0, arena_used_ = 0, arena_peak_ = 0;
    ObjectMutex mutex_;
};

nb::tuple sift(In<Row> groups) {
    const size_t rows = groups.size();
    auto found_groups = allocate<Row>(rows), found = allocate<Row>(rows), absent = allocate<Row>(rows);
    Row *__restrict to_groups = found_groups.data(), *__restrict to_found = found.data(),
        *__restrict to_absent = absent.data();
    const Row* group = groups.data();
    size_t count = 0;
    {
        GilRelease released(cost::simple(rows));
        for (size_t row = 0; row < rows; ++row) {
            to_groups[count] = group[row];
            to_found[count] = to_absent[row - count] = row;
            count += group[row] != no_row;
        }
    }
    return nb::make_tuple(front_of(found_groups, count), front_of(found, count),
                          front_of(absent, rows - count));
}

}  // namespace

MRGRAPH_SUBMODULE(key_index, module) {
    nb::class_<KeyIndex>(module, "KeyIndex")
        .def(nb::init<>())
        .def("__len__", &KeyIndex::size)
        .def_prop_ro("nbytes", &KeyIndex::nbytes)
        .def("nbytes_with", &KeyIndex::nbytes_with)
        .def("reserve", &KeyIndex::reserve)
        .def("clear", &KeyIndex::clear)
        .def("insert", &KeyIndex::insert)
        .def("find", &KeyIndex::find);
    module.def("sift", sift);
}

}  // namespace mrgraph
