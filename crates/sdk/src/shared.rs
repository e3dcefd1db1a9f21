//! The values that a task's closure may capture.
//!
//! A worker runs `main` again, so a plain captured value would be the worker's own and could differ from the client's.
//! A closure may therefore hold nothing but handles. Rust cannot list a closure's captures, but cloning it clones each
//! of them, and each handle then tells where it lies. If the handles fill the whole closure, it holds nothing else.

use std::cell::{LazyCell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

/// A value that tasks can use, from [`Context::broadcast`](crate::Context::broadcast) or
/// [`Context::per_worker`](crate::Context::per_worker). Clone it for each closure that needs it.
pub struct Shared<T>(Rc<Inner<T>>);

struct Inner<T> {
    /// Where the value comes from. The text is the same on the client and on workers.
    origin: String,
    value: LazyCell<T, Box<dyn FnOnce() -> T>>,
}

impl<T> Shared<T> {
    pub(crate) fn new(origin: String, make: impl FnOnce() -> T + 'static) -> Self {
        Self(Rc::new(Inner { origin, value: LazyCell::new(Box::new(make)) }))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        note_handle(self, &self.0.origin);
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Display> fmt::Display for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

struct Handle {
    size: usize,
    origin: String,
}

thread_local! {
    /// While a closure is inspected, the handles that have been cloned, by their addresses.
    static CLONED: RefCell<Option<BTreeMap<usize, Handle>>> = const { RefCell::new(None) };
}

/// Each kind of handle calls this when it is cloned.
pub fn note_handle<H>(handle: &H, origin: &str) {
    CLONED.with_borrow_mut(|cloned| {
        if let Some(cloned) = cloned {
            let address = std::ptr::from_ref(handle).addr();
            cloned.insert(address, Handle { size: size_of::<H>(), origin: origin.to_owned() });
        }
    });
}

/// The origins of the handles that the closure captures, or `None` if it captures anything else.
pub fn captured_handles<F: Clone>(closure: &F) -> Option<Vec<String>> {
    CLONED.set(Some(BTreeMap::new()));
    drop(closure.clone());
    let cloned = CLONED.take().unwrap_or_default();
    let start = std::ptr::from_ref(closure).addr();
    let within: Vec<_> = cloned.range(start..start + size_of::<F>()).map(|(_, handle)| handle).collect();
    if within.iter().map(|handle| handle.size).sum::<usize>() != size_of::<F>() {
        return None;
    }
    Some(within.into_iter().map(|handle| handle.origin.clone()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_closure_of_nothing_but_handles_passes() {
        let shared = |origin: &str| Shared::new(origin.to_owned(), || 1_u64);
        let a = shared("a");
        let b = shared("b");
        assert_eq!(captured_handles(&|n: u64| n + 1), Some(Vec::new()));
        assert_eq!(captured_handles(&move || *a + *b), Some(vec!["a".to_owned(), "b".to_owned()]));

        let plain = 7_u64;
        let flag = true;
        let c = shared("c");
        assert_eq!(captured_handles(&move || plain), None);
        assert_eq!(captured_handles(&move || flag.then(|| *c)), None);
        // These four handles are as large as the closure, but lie outside of it.
        let many = vec![shared("d"); 4];
        assert_eq!(captured_handles(&move || *many[0] + plain), None);
    }
}
