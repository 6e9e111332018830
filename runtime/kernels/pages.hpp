// Zeroed memory for tables. Large blocks come straight from the system, in huge pages where it
// has them, and go back to it when freed.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace mrgraph {

class Pages {
public:
    static constexpr size_t line = 64, huge = size_t(2) << 20;

    Pages() = default;

    // Short-lived blocks do better on the heap, up to a larger size: fresh pages are slow.
    explicit Pages(size_t size, size_t heap_limit = size_t(256) << 10)
        : size_(size), mapped_(size > heap_limit) {
        if (!mapped_) {
            block_ = static_cast<char*>(std::calloc(size + line, 1));
            if (!block_) throw std::bad_alloc();
            data_ = block_ + -reinterpret_cast<uintptr_t>(block_) % line;
            return;
        }
        void* block =
            mmap(nullptr, size + huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) throw std::bad_alloc();
        block_ = static_cast<char*>(block);
        data_ = block_ + -reinterpret_cast<uintptr_t>(block) % huge;
#ifdef MADV_HUGEPAGE
        if (size >= huge) madvise(data_, size / huge * huge, MADV_HUGEPAGE);
#endif
    }

    Pages(Pages&& other) noexcept { *this = std::move(other); }

    Pages& operator=(Pages&& other) noexcept {
        std::swap(block_, other.block_);
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(mapped_, other.mapped_);
        return *this;
    }

    ~Pages() { mapped_ ? void(munmap(block_, size_ + huge)) : std::free(block_); }

    size_t size() const { return size_; }

    template <class T>
    T* as() const {
        return reinterpret_cast<T*>(data_);
    }

    // Gives back the whole huge pages before `offset`, which will not be read again.
    void release_before(size_t offset) {
        if (mapped_ && offset >= huge) madvise(data_, offset / huge * huge, MADV_DONTNEED);
    }

private:
    char *block_ = nullptr, *data_ = nullptr;
    size_t size_ = 0;
    bool mapped_ = false;
};

}  // namespace mrgraph
