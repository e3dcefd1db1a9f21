//! Hints that shorten the wait for a large table's memory. None of them changes a result.

use std::mem::MaybeUninit;

#[inline]
pub fn prefetch<T>(_place: &T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code, reason = "the portable hint is not stable")]
    // SAFETY: every x86-64 processor has the instruction, and it reads nothing that the program sees.
    unsafe {
        std::arch::x86_64::_mm_prefetch(std::ptr::from_ref(_place).cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

/// Asks the kernel for huge pages. With small pages, most lookups in a table of some megabytes miss the TLB.
pub fn prefer_huge_pages<T>(memory: &mut [MaybeUninit<T>]) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE_BYTES);
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if bytes > 0 {
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code, reason = "the standard library has no such hint")]
        // SAFETY: the range lies within `memory`, and this advice leaves its content as it is.
        unsafe {
            libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}
