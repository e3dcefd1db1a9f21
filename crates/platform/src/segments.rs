//! A log in a store that cannot append: numbered files, of which the newest is replaced whole until it is full.

use std::ops::Range;

use parking_lot::Mutex;

pub struct SegmentedLog {
    segment_bytes: usize,
    max_pending_bytes: usize,
    pending: Mutex<Pending>,
    /// It is locked for a whole flush, so that an older copy of a segment never replaces a newer one.
    newest: tokio::sync::Mutex<Segment>,
    rolls: Mutex<Rolls>,
}

#[derive(Default)]
struct Rolls {
    is_wanted: bool,
    /// The segments that were full at the last roll, and that the next one removes.
    older: Range<u32>,
}

/// The lines that no flush has taken yet.
#[derive(Default)]
struct Pending {
    lines: String,
    has_dropped: bool,
}

#[derive(Default)]
struct Segment {
    number: u32,
    lines: String,
    stored_bytes: usize,
}

impl SegmentedLog {
    pub fn new(segment_bytes: usize, max_pending_bytes: usize) -> Self {
        Self {
            segment_bytes,
            max_pending_bytes,
            pending: Mutex::default(),
            newest: Default::default(),
            rolls: Mutex::default(),
        }
    }

    /// Lets the segments expire that were full at the previous call.
    pub fn roll(&self) {
        self.rolls.lock().is_wanted = true;
    }

    /// Returns the numbers of the segments that the caller should now remove.
    pub async fn take_expired(&self) -> Range<u32> {
        let newest = self.newest.lock().await.number;
        let mut rolls = self.rolls.lock();
        if !std::mem::take(&mut rolls.is_wanted) {
            return 0..0;
        }
        let younger = rolls.older.end..newest;
        std::mem::replace(&mut rolls.older, younger)
    }

    /// Never waits. While too much is pending, lines are dropped.
    pub fn append(&self, lines: &str) {
        let mut pending = self.pending.lock();
        if pending.lines.len() < self.max_pending_bytes {
            pending.lines.push_str(lines);
        } else {
            pending.has_dropped = true;
        }
    }

    pub fn has_dropped(&self) -> bool {
        self.pending.lock().has_dropped
    }

    /// Stores all lines so far. `store` gets a segment's number and its whole content.
    pub async fn flush<E, Stored>(&self, store: impl Fn(u32, String) -> Stored) -> Result<(), E>
    where
        Stored: Future<Output = Result<(), E>>,
    {
        let mut segment = self.newest.lock().await;
        // What failed last time comes first, so that a segment does not grow while the store is away.
        self.store_if_changed(&mut segment, &store).await?;
        let lines = std::mem::take(&mut self.pending.lock().lines);
        segment.lines += &lines;
        self.store_if_changed(&mut segment, &store).await
    }

    async fn store_if_changed<E, Stored>(
        &self,
        segment: &mut Segment,
        store: &impl Fn(u32, String) -> Stored,
    ) -> Result<(), E>
    where
        Stored: Future<Output = Result<(), E>>,
    {
        if segment.stored_bytes == segment.lines.len() {
            return Ok(());
        }
        store(segment.number, segment.lines.clone()).await?;
        segment.stored_bytes = segment.lines.len();
        if segment.stored_bytes >= self.segment_bytes {
            *segment = Segment { number: segment.number + 1, ..Segment::default() };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    async fn writes_of_flush(log: &SegmentedLog) -> Vec<(u32, String)> {
        let writes = Mutex::new(Vec::new());
        let store = |number, lines| {
            writes.lock().push((number, lines));
            ready(Ok::<_, ()>(()))
        };
        log.flush(store).await.unwrap();
        writes.into_inner()
    }

    #[tokio::test]
    async fn a_segment_is_replaced_until_it_is_full() {
        let log = SegmentedLog::new(4, 100);
        for (line, number, content) in [("a\n", 0, "a\n"), ("b\n", 0, "a\nb\n"), ("c\n", 1, "c\n")] {
            log.append(line);
            assert_eq!(writes_of_flush(&log).await, [(number, content.to_owned())]);
        }
        assert_eq!(writes_of_flush(&log).await, []);
    }

    #[tokio::test]
    async fn a_roll_expires_what_was_full_at_the_roll_before() {
        let log = SegmentedLog::new(2, 100);
        for expired in [0..0, 0..2, 2..4] {
            for line in ["a\n", "b\n"] {
                log.append(line);
                writes_of_flush(&log).await;
            }
            assert!(log.take_expired().await.is_empty());
            log.roll();
            assert_eq!(log.take_expired().await, expired);
        }
    }

    #[tokio::test]
    async fn an_outage_loses_only_what_exceeds_the_bound() {
        let log = SegmentedLog::new(2, 4);
        for line in ["a\n", "b\n", "c\n", "dropped\n"] {
            log.append(line);
            log.flush(|_, _| ready(Err(()))).await.unwrap_err();
        }
        assert!(log.has_dropped());
        assert_eq!(writes_of_flush(&log).await, [(0, "a\n".to_owned()), (1, "b\nc\n".to_owned())]);
    }
}
