// From key to group number: a linear-probing table of fingerprints.
//
//   slot   [word: 8][value: 4]    The word 0 marks a free slot. A short key's value is its group.
//   arena  [group: 4][size: 4][encoding]...    A long key's value is its place here, in words.
#include "key_columns.hpp"
#include "pages.hpp"

namespace mrgraph {
namespace {

struct __attribute__((packed, aligned(4))) Slot {
    uint64_t word;
    uint32_t value;
};

class KeyIndex {
public:
    KeyIndex() { rebuild(bits_for(0)); }

    size_t size() const { return size_; }
    size_t nbytes() const { return table_.size() + 8 * arena_peak_; }

    size_t nbytes_with(size_t more) const {
        size_t table = sizeof(Slot) << std::max(bits_, bits_for(size_ + more));
        size_t arena = 8 * std::max(arena_peak_, arena_used_ + (size_ ? arena_used_ * more / size_ : 0));
        // What grows is freed as it is copied, a huge page at a time.
        size_t copied = table > table_.size() ? table_.size() : 0;
        if (arena > arena_.size()) copied += arena_.size();
        return table + arena + std::min(copied, 2 * Pages::huge);
    }

    void reserve(size_t keys) {
        if (bits_for(keys) > bits_) rebuild(bits_for(keys));
    }

    void clear() {
        if (size_) std::memset(table_.as<char>(), 0, table_.size());
        size_ = arena_used_ = 0;
    }

    nb::tuple insert(const nb::list& columns, nb::handle rare) {
        KeyColumns keys(columns, rare);
        auto groups = allocate<Row>(keys.rows());
        std::vector<Row> firsts;
        keys.each_run([&](size_t start, const Fingerprints& run) {
            look_up(run, groups.data() + start, [&](size_t row, Slot* free) {
                firsts.push_back(start + row);
                return add(run, row, free);
            });
        });
        auto first_rows = allocate<Row>(firsts.size());
        std::copy(firsts.begin(), firsts.end(), first_rows.data());
        return nb::make_tuple(groups, first_rows);
    }

    Out<Row> find(const nb::list& columns, nb::handle rare) {
        KeyColumns keys(columns, rare);
        auto groups = allocate<Row>(keys.rows());
        keys.each_run([&](size_t start, const Fingerprints& run) {
            look_up(run, groups.data() + start, [](size_t, Slot*) { return no_row; });
        });
        return groups;
    }

private:
    // Small tables stay sparse, for speed; large ones fill up, for memory.
    static size_t key_limit(int bits) {
        size_t slots = size_t(1) << bits;
        return bits <= 13 ? slots / 4 : bits <= 18 ? slots / 2 : slots / 4 * 3;
    }

    static int bits_for(size_t keys) {
        if (keys > key_limit(32)) throw nb::value_error("too many distinct keys for one table");
        int bits = 5;
        while (key_limit(bits) < keys) ++bits;
        return bits;
    }

    // The top bits of a hash unrelated to the one that picks ranks and buckets.
    static size_t home(uint64_t word, int bits) {
        return fold_multiply(word, 0x9E3779B97F4A7C15) * 0xD6E8FEB86659FD93 >> (64 - bits);
    }

    // Short keys in their home slots are settled with no branch; the rest follow in row order.
    template <class Absent>
    void look_up(const Fingerprints& run, Row* __restrict groups, Absent absent) {
        constexpr size_t ahead = 32;
        const Slot* slots = table_.as<Slot>();
        const size_t count = run.count;
        uint32_t homes[Fingerprints::capacity + ahead];
        uint16_t left[Fingerprints::capacity];
        size_t left_count = 0;
        for (size_t row = 0; row < count; ++row) homes[row] = home(run.words[row], bits_);
        std::fill_n(homes + count, ahead, 0);
        for (size_t row = 0; row < ahead; ++row) __builtin_prefetch(slots + homes[row]);
        for (size_t row = 0; row < count; ++row) {
            __builtin_prefetch(slots + homes[row + ahead]);
            const Slot& slot = slots[homes[row]];
            groups[row] = slot.value;
            left[left_count] = row;
            left_count += (slot.word != run.words[row]) | run.is_long(run.words[row]);
        }
        for (size_t next = 0; next < left_count; ++next) {
            size_t row = left[next];
            const Slot* slot = slots + homes[row];
            const void* wanted[] = {slot + 3, arena_.as<uint64_t>() + slot->value};
            __builtin_prefetch(wanted[slot->word == run.words[row]]);
        }
        for (size_t next = 0; next < left_count; ++next) {
            size_t row = left[next];
            Slot* slot = probe(run, row);
            groups[row] = slot->word ? group_of(*slot) : absent(row, slot);
        }
    }

    // The row's slot, or the free one where it would go.
    Slot* probe(const Fingerprints& run, size_t row) const {
        uint64_t word = run.words[row];
        size_t mask = (size_t(1) << bits_) - 1;
        for (size_t at = home(word, bits_);; at = (at + 1) & mask) {
            Slot* slot = table_.as<Slot>() + at;
            if (slot->word == word ? !run.is_long(word) || holds(*slot, run.encoding(row))
                                   : slot->word == 0)
                return slot;
        }
    }

    bool holds(const Slot& slot, std::string_view encoding) const {
        const uint64_t* entry = arena_.as<uint64_t>() + slot.value;
        if (*entry++ >> 32 != encoding.size()) return false;
        for (size_t at = 0; at < encoding.size(); at += 8)
            if (*entry++ != load(encoding.data() + at)) return false;
        return true;
    }

    Row group_of(const Slot& slot) const {
        return Fingerprints::is_long(slot.word) ? Row(arena_.as<uint64_t>()[slot.value]) : slot.value;
    }

    Row add(const Fingerprints& run, size_t row, Slot* free) {
        if (size_ == key_limit_) {
            reserve(size_ + 1);
            free = probe(run, row);
        }
        uint64_t word = run.words[row];
        *free = {word, run.is_long(word) ? store(run.encoding(row)) : Row(size_)};
        return size_++;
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
    void rebuild(int bits) {
        Pages larger(sizeof(Slot) << bits);
        Slot *from = table_.as<Slot>(), *to = larger.as<Slot>();
        size_t mask = (size_t(1) << bits) - 1, count = size_ ? size_t(1) << bits_ : 0;
        constexpr size_t step = 256;
        for (size_t start = 0; start < count; start += step) {
            Slot filled[step];
            size_t filled_count = 0;
            for (size_t at = start; at < std::min(start + step, count); ++at) {
                filled[filled_count] = from[at];
                filled_count += from[at].word != 0;
            }
            for (size_t next = 0; next < filled_count; ++next) {
                Slot moving = filled[next];
                size_t at = home(moving.word, bits);
                // The earlier key stays nearer home: keys seen early tend to be the frequent ones.
                for (; to[at].word; at = (at + 1) & mask)
                    if (moving.value < to[at].value) std::swap(moving, to[at]);
                to[at] = moving;
            }
            if (start * sizeof(Slot) % Pages::huge < step * sizeof(Slot))
                table_.release_before(start * sizeof(Slot));
        }
        table_ = std::move(larger);
        bits_ = bits;
        key_limit_ = key_limit(bits);
    }

    Pages table_, arena_;
    int bits_ = 0;
    size_t size_ = 0, key_limit_ = 0, arena_used_ = 0, arena_peak_ = 0;
};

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
}

}  // namespace mrgraph
