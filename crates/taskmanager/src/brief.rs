//! Moving work to a thread costs more than all of a tiny task, so what is sure to be quick is done in place.

use launcher_runtime::blocking::block_in_place;

/// An input or output up to this size is brief. It fits in any pipe, so writing it there never blocks.
pub const BYTES: usize = 4 << 10;

pub fn blocking_unless<T>(is_brief: bool, work: impl FnOnce() -> T) -> T {
    if is_brief { work() } else { block_in_place(work) }
}
