//! Merging sorted streams of lines, on several threads if cores are idle.

use std::io::{self, Write};
use std::sync::mpsc;

use crate::cores::{BusyCore, Cores, MAX_HELPERS};
use crate::records::{compare, key_prefix};

/// A block ends with the line that reaches this size. The margin lets most blocks fit one frame, or one pipe.
pub const BLOCK_BYTES: usize = 60 << 10;
/// How far a helper may run ahead of the thread that takes its lines.
const QUEUED_BLOCKS: usize = 16;

/// A sorted stream of lines.
pub trait Lines: Send {
    /// Replaces `block` with the next few whole lines. It is left empty at the end.
    fn next_block(&mut self, block: &mut Vec<u8>) -> io::Result<()>;

    fn copy_to(&mut self, output: &mut dyn Write) -> io::Result<()> {
        let mut block = Vec::new();
        loop {
            self.next_block(&mut block)?;
            if block.is_empty() {
                return Ok(());
            }
            output.write_all(&block)?;
        }
    }
}

/// Each idle core merges a share of the streams, which leaves the caller's thread little more than the output.
pub fn merge(mut streams: Vec<Box<dyn Lines>>, cores: &Cores) -> io::Result<Box<dyn Lines>> {
    let wanted = MAX_HELPERS.min(streams.len() / 2);
    let mut idle: Vec<_> = std::iter::from_fn(|| cores.take_idle()).take(wanted).collect();
    let mut shares = Vec::new();
    while let Some(core) = idle.pop() {
        let share = streams.drain(..streams.len() / (idle.len() + 1)).collect();
        shares.push(Box::new(Helper::start(core, Merge::new(share)?)) as Box<dyn Lines>);
    }
    streams.extend(shares);
    if streams.len() == 1 { Ok(streams.remove(0)) } else { Ok(Box::new(Merge::new(streams)?)) }
}

/// Lines that another thread produces.
struct Helper(mpsc::Receiver<io::Result<Vec<u8>>>);

impl Helper {
    /// The thread ends with its lines, or once nobody takes them.
    fn start(core: BusyCore, mut lines: impl Lines + 'static) -> Self {
        let (blocks, receiver) = mpsc::sync_channel(QUEUED_BLOCKS);
        std::thread::spawn(move || {
            let _busy = core;
            loop {
                let mut block = Vec::with_capacity(2 * BLOCK_BYTES);
                let read = lines.next_block(&mut block);
                let is_last = read.is_err() || block.is_empty();
                if blocks.send(read.map(|()| block)).is_err() || is_last {
                    return;
                }
            }
        });
        Self(receiver)
    }
}

impl Lines for Helper {
    fn next_block(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        *block = self.0.recv().map_err(|_| io::Error::other("a thread of the sort has crashed"))??;
        Ok(())
    }
}

/// A stream, and its next line.
struct Cursor {
    stream: Box<dyn Lines>,
    /// It is empty once the stream has ended.
    block: Vec<u8>,
    start: usize,
    /// The position after the line's end.
    end: usize,
}

impl Cursor {
    /// Moves to the next line, and returns its key's prefix. An ended stream has the highest.
    #[inline]
    fn advance(&mut self) -> io::Result<u64> {
        if self.end == self.block.len() {
            self.stream.next_block(&mut self.block)?;
            self.end = 0;
        }
        self.start = self.end;
        if self.block.is_empty() {
            return Ok(u64::MAX);
        }
        let len = memchr::memchr(b'\n', &self.block[self.start..]);
        self.end += 1 + len.ok_or_else(|| io::Error::other("a file of the sort is damaged"))?;
        Ok(key_prefix(self.record()))
    }

    fn record(&self) -> &[u8] {
        &self.block[self.start..self.end - 1]
    }

    fn precedes(&self, other: &Self) -> bool {
        !self.block.is_empty() && (other.block.is_empty() || compare(self.record(), other.record()).is_lt())
    }
}

/// A cursor's place in the tournament.
#[derive(Clone, Copy, Default)]
struct Player {
    prefix: u64,
    cursor: usize,
}

/// A tournament tree of losers, in which the next line costs one comparison for each level.
struct Merge {
    cursors: Vec<Cursor>,
    /// Node `n` has the loser of the match between nodes `2n` and `2n + 1`. The cursors follow as the leaves.
    losers: Vec<Player>,
    winner: Player,
}

impl Merge {
    /// There must be at least one stream.
    fn new(streams: Vec<Box<dyn Lines>>) -> io::Result<Self> {
        let count = streams.len();
        let mut cursors = Vec::new();
        let mut winners = vec![Player::default(); count];
        for stream in streams {
            let mut cursor = Cursor { stream, block: Vec::new(), start: 0, end: 0 };
            winners.push(Player { prefix: cursor.advance()?, cursor: cursors.len() });
            cursors.push(cursor);
        }
        let mut losers = vec![Player::default(); count];
        for node in (1..count).rev() {
            (winners[node], losers[node]) = play(winners[2 * node], winners[2 * node + 1], &cursors);
        }
        Ok(Self { cursors, losers, winner: winners[1] })
    }
}

/// Returns the winner, whose line comes first, and the loser.
#[inline]
fn play(a: Player, b: Player, cursors: &[Cursor]) -> (Player, Player) {
    let b_wins = if a.prefix == b.prefix {
        cursors[b.cursor].precedes(&cursors[a.cursor])
    } else {
        b.prefix < a.prefix
    };
    // A branch here would be mispredicted every other time.
    std::hint::select_unpredictable(b_wins, (b, a), (a, b))
}

impl Lines for Merge {
    fn next_block(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        block.clear();
        while block.len() < BLOCK_BYTES {
            let cursor = &mut self.cursors[self.winner.cursor];
            if cursor.block.is_empty() {
                break;
            }
            block.extend_from_slice(&cursor.block[cursor.start..cursor.end]);
            let mut winner = Player { prefix: cursor.advance()?, ..self.winner };
            let mut node = (self.cursors.len() + winner.cursor) / 2;
            while node > 0 {
                (winner, self.losers[node]) = play(winner, self.losers[node], &self.cursors);
                node /= 2;
            }
            self.winner = winner;
        }
        Ok(())
    }
}
