// A fiber: a stack of its own, on which compiled code can be suspended in the middle of a record.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include "module.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace mrgraph::jit {

// Address space whose pages take memory only once they are written. Touching the page before it or
// the page after it is a fault.
class Mapping {
public:
    explicit Mapping(size_t size) : page_(getpagesize()), size_(size + -size % page_) {
        void* block = mmap(nullptr, size_ + 2 * page_, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (block == MAP_FAILED) throw std::bad_alloc();
        begin_ = static_cast<char*>(block) + page_;
        if (mprotect(begin_, size_, PROT_READ | PROT_WRITE)) {
            munmap(block, size_ + 2 * page_);
            throw std::bad_alloc();
        }
    }

    Mapping(const Mapping&) = delete;
    ~Mapping() { munmap(begin_ - page_, size_ + 2 * page_); }

    char* begin() const { return begin_; }
    char* end() const { return begin_ + size_; }

    // Returns the whole pages from `start` on to the system.
    void release_from(char* start) {
        start += -reinterpret_cast<uintptr_t>(start) % page_;
        if (start < end()) madvise(start, end() - start, MADV_DONTNEED);
    }

private:
    size_t page_, size_;
    char* begin_;
};

// A fiber is never unwound, so its frames must own nothing while it is suspended, and no C++
// exception may leave its body.
class Fiber {
public:
    static constexpr size_t stack_size = size_t(8) << 20;

    // Abandons what the fiber was doing. The next `resume` calls `body`.
    void restart(void (*body)(void*), void* argument) {
        body_ = body, argument_ = argument;
        getcontext(&inside_);
        inside_.uc_stack.ss_sp = stack_.begin(), inside_.uc_stack.ss_size = stack_size;
        inside_.uc_link = nullptr;
        // The arguments of `makecontext` are only as wide as an int.
        uint64_t self = reinterpret_cast<uintptr_t>(this);
        makecontext(&inside_, reinterpret_cast<void (*)()>(enter), 2, uint32_t(self >> 32),
                    uint32_t(self));
#ifdef __SANITIZE_ADDRESS__
        __asan_unpoison_memory_region(stack_.begin(), stack_size);
#endif
    }

    // Runs the fiber until it suspends itself or its body has returned.
    void resume() { swap(outside_, inside_, stack_.begin(), stack_size); }
    void suspend() { swap(inside_, outside_, outer_stack_, outer_size_); }

    size_t unused_stack() const {
        return static_cast<char*>(__builtin_frame_address(0)) - stack_.begin();
    }

private:
    static void enter(uint32_t high, uint32_t low) {
        Fiber& self = *reinterpret_cast<Fiber*>(uint64_t(high) << 32 | low);
        self.arrive();
        self.body_(self.argument_);
        for (;;) self.suspend();
    }

    void swap(ucontext_t& from, ucontext_t& to, [[maybe_unused]] const void* stack,
              [[maybe_unused]] size_t size) {
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_start_switch_fiber(nullptr, stack, size);
#endif
        swapcontext(&from, &to);
        arrive();
    }

    // AddressSanitizer must be told which stack is in use.
    void arrive() {
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_finish_switch_fiber(nullptr, &outer_stack_, &outer_size_);
#endif
    }

    Mapping stack_{stack_size};
    ucontext_t inside_, outside_;
    void (*body_)(void*) = nullptr;
    void* argument_ = nullptr;
    const void* outer_stack_ = nullptr;
    size_t outer_size_ = 0;
};

}  // namespace mrgraph::jit
