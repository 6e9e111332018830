// Zeroed, cache-line-aligned memory for tables. Large blocks are mapped directly, in huge pages if
// the system has them, and are returned to the system when freed.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace mrgraph {

class PageBuffer {
public:
    static constexpr size_t cache_line = 64, huge_page = size_t(2) << 20;

    PageBuffer() = default;

    // Blocks of up to `heap_limit` bytes come from malloc. Raise the limit for a short-lived block,
    // because faulting in fresh pages is slow.
    explicit PageBuffer(size_t size, size_t heap_limit = size_t(256) << 10)
        : size_(size), mapped_(size > heap_limit) {
        if (!mapped_) {
            block_ = static_cast<char*>(std::calloc(size + cache_line, 1));
            if (!block_) throw std::bad_alloc();
            data_ = block_ + -reinterpret_cast<uintptr_t>(block_) % cache_line;
            return;
        }
        void* block = mmap(nullptr, size + huge_page, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) throw std::bad_alloc();
        block_ = static_cast<char*>(block);
        data_ = block_ + -reinterpret_cast<uintptr_t>(block) % huge_page;
#ifdef MADV_HUGEPAGE
        if (size >= huge_page) madvise(data_, size / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    }

    PageBuffer(PageBuffer&& other) noexcept { *this = std::move(other); }

    PageBuffer& operator=(PageBuffer&& other) noexcept {
        std::swap(block_, other.block_);
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(mapped_, other.mapped_);
        return *this;
    }

    ~PageBuffer() { mapped_ ? void(munmap(block_, size_ + huge_page)) : std::free(block_); }

    size_t size() const { return size_; }

    template <class T>
    T* as() const {
        return reinterpret_cast<T*>(data_);
    }

    // Returns the complete huge pages before `offset` to the system. They must not be read again.
    void release_before(size_t offset) {
        if (mapped_ && offset >= huge_page)
            madvise(data_, offset / huge_page * huge_page, MADV_DONTNEED);
    }

private:
    char *block_ = nullptr, *data_ = nullptr;
    size_t size_ = 0;
    bool mapped_ = false;
};

}  // namespace mrgraph
