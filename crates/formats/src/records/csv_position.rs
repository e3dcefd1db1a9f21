//! Telling whether a place in the middle of a CSV file is within quotes, without reading the file from its start.
//!
//! A scanner for each possible state reads the bytes before that place. Most quotes bring them into one state. Where
//! there are no quotes, the one that supposes a quoted field drops out once that field is past its limit. That is no
//! guess: the task in whose split so long a field really begins fails the job.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use super::csv::{CsvScanner, MULTILINE_FIELD_BYTES, State};
use super::{BUFFER_BYTES, StoredFile};

const FIRST_LOOK_BACK: u64 = 16 << 10;
/// After one byte, a scanner at the start of a record is where one at the start of a field is.
const POSSIBLE_STATES: [State; 4] = [State::FieldStart, State::Unquoted, State::Quoted, State::AfterQuote];

/// Moves `scanner`, which is at `position`, on to the start of `wanted`. Returns the file from there.
pub fn advance(
    scanner: &mut CsvScanner,
    file: &dyn StoredFile,
    position: u64,
    wanted: Range<u64>,
) -> io::Result<Box<dyn Read>> {
    let mut look_back = FIRST_LOOK_BACK;
    loop {
        let start = wanted.start.saturating_sub(look_back).max(position);
        let candidates = if start == position {
            vec![scanner.clone()]
        } else {
            POSSIBLE_STATES.map(|state| scanner.supposing(state)).into()
        };
        let mut input = BufReader::with_capacity(BUFFER_BYTES as usize, file.open(start..wanted.end)?);
        let mut survivors = scan_all(candidates, &mut (&mut input).take(wanted.start - start))?;
        if survivors.len() == 1 {
            *scanner = survivors.remove(0);
            return Ok(Box::new(input));
        }
        look_back = (2 * look_back).max(MULTILINE_FIELD_BYTES + FIRST_LOOK_BACK);
    }
}

/// Returns one scanner for each state that is still possible at the input's end.
fn scan_all(mut candidates: Vec<CsvScanner>, input: &mut impl BufRead) -> io::Result<Vec<CsvScanner>> {
    let mut scratch = Vec::new();
    loop {
        let chunk = input.fill_buf()?;
        if chunk.is_empty() {
            return Ok(candidates);
        }
        let mut survivors: Vec<CsvScanner> = Vec::new();
        let mut last_error = None;
        for mut candidate in candidates {
            match candidate.skip(chunk, &mut scratch) {
                Ok(()) => match survivors.iter_mut().find(|other| other.state == candidate.state) {
                    Some(other) => other.merge(&candidate),
                    None => survivors.push(candidate),
                },
                Err(error) => last_error = Some(error),
            }
        }
        if let Some(error) = last_error
            && survivors.is_empty()
        {
            return Err(error);
        }
        candidates = survivors;
        let len = chunk.len();
        input.consume(len);
    }
}
