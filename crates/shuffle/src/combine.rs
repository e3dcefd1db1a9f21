//! A stage's `combine`: the writing task folds its records into partial results, and the reading task totals them.

use std::io::{self, Write};

use indexmap::IndexMap;
use launcher_model::{Combine, text};
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use crate::RecordSplitter;
use crate::number::Number;
use crate::records::split_key;

/// The memory that a key takes in addition to its own bytes, including the table's spare capacity.
const ENTRY_BYTES: usize = 128;

/// Folds records by key, as far as its memory budget allows.
pub struct Combiner {
    combine: Combine,
    /// The map keeps the order of arrival, so that the same records give the same bytes.
    partials: IndexMap<Box<[u8]>, Number, Xxh3DefaultBuilder>,
    used: usize,
    budget: usize,
}

impl Combiner {
    pub fn new(combine: Combine, budget: usize) -> Self {
        Self { combine, partials: IndexMap::default(), used: 0, budget }
    }

    pub fn add(&mut self, record: &[u8], output: &mut dyn Write) -> io::Result<()> {
        let key = split_key(record).0;
        let number = match self.combine {
            Combine::Count => Number::ONE,
            _ if record.trim_ascii().is_empty() => return Ok(()),
            _ => number_of(record, self.combine)?,
        };
        if let Some(partial) = self.partials.get_mut(key) {
            return fold(self.combine, key, partial, number);
        }
        self.partials.insert(key.into(), number);
        self.used += key.len() + ENTRY_BYTES;
        if self.used >= self.budget { self.drain(output) } else { Ok(()) }
    }

    pub fn drain(&mut self, output: &mut dyn Write) -> io::Result<()> {
        self.used = 0;
        for (key, number) in self.partials.drain(..) {
            write_record(&key, number, output)?;
        }
        Ok(())
    }
}

/// Takes partial results in order of key, and writes one record for each key.
pub struct Totals<W> {
    combine: Combine,
    output: W,
    splitter: RecordSplitter,
    key: Vec<u8>,
    total: Option<Number>,
}

impl<W: Write> Totals<W> {
    pub fn new(combine: Combine, output: W) -> Self {
        Self { combine, output, splitter: RecordSplitter::default(), key: Vec::new(), total: None }
    }

    fn add(&mut self, record: &[u8]) -> io::Result<()> {
        let key = split_key(record).0;
        let number = number_of(record, self.combine)?;
        if let Some(total) = &mut self.total
            && self.key == key
        {
            return fold(self.combine, key, total, number);
        }
        self.end_key()?;
        key.clone_into(&mut self.key);
        self.total = Some(number);
        Ok(())
    }

    fn end_key(&mut self) -> io::Result<()> {
        if let Some(total) = self.total.take() {
            write_record(&self.key, total, &mut self.output)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_key()?;
        self.output.flush()
    }
}

impl<W: Write> Write for Totals<W> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let mut splitter = std::mem::take(&mut self.splitter);
        splitter.push(chunk, |record| self.add(record))?;
        self.splitter = splitter;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn number_of(record: &[u8], combine: Combine) -> io::Result<Number> {
    let (_, value) = split_key(record);
    str::from_utf8(value.trim_ascii()).ok().and_then(Number::parse).ok_or_else(|| {
        let name = combine.name();
        let record = excerpt(record);
        io::Error::other(format!(
            "`combine: {name}` needs a key, a tab and a number of up to 28 digits, but got `{record}`"
        ))
    })
}

fn fold(combine: Combine, key: &[u8], result: &mut Number, number: Number) -> io::Result<()> {
    *result = match combine {
        Combine::Min if number.is_below(*result) => number,
        Combine::Max if result.is_below(number) => number,
        Combine::Min | Combine::Max => *result,
        Combine::Sum | Combine::Count => result
            .checked_add(number)
            .ok_or_else(|| io::Error::other(format!("the sum for `{}` has over 28 digits", excerpt(key))))?,
    };
    Ok(())
}

fn write_record(key: &[u8], number: Number, output: &mut dyn Write) -> io::Result<()> {
    output.write_all(key)?;
    writeln!(output, "\t{number}")
}

fn excerpt(bytes: &[u8]) -> String {
    text::head(&String::from_utf8_lossy(&bytes[..bytes.len().min(200)]), 100).replace('\t', "<TAB>")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sorter;

    fn combined(combine: Combine, input: &str, budget: usize) -> io::Result<String> {
        let directory = tempfile::tempdir()?;
        let mut combiner = Combiner::new(combine, budget);
        let mut sorter = Sorter::new(directory.path(), 1 << 20, Default::default());
        for record in input.split('\n') {
            combiner.add(record.as_bytes(), &mut sorter)?;
        }
        combiner.drain(&mut sorter)?;
        let mut output = Vec::new();
        let mut totals = Totals::new(combine, &mut output);
        sorter.finish(&mut totals)?;
        totals.finish()?;
        Ok(String::from_utf8(output).unwrap())
    }

    #[test]
    fn totals_are_exact_under_any_budget() {
        let input = "b\t0.1\na\t9007199254740993\r\nb\t0.20\n\na\t-2\nb\t1e-1\na\t +1 ";
        for (combine, expected) in [
            (Combine::Sum, "a\t9007199254740992\nb\t0.4\n"),
            (Combine::Min, "a\t-2\nb\t0.1\n"),
            (Combine::Max, "a\t9007199254740993\nb\t0.2\n"),
            (Combine::Count, "\t1\na\t3\nb\t3\n"),
        ] {
            for budget in [1, 200, 1 << 20] {
                assert_eq!(combined(combine, input, budget).unwrap(), expected);
            }
        }
    }

    #[test]
    fn floats_beyond_the_decimals_keep_their_digits() {
        let input = "a\t1.234567890123456e-25\na\t0\nb\t1e30\nb\t7\nc\t0.00000000000000000000000000000123";
        assert_eq!(
            combined(Combine::Max, input, 1).unwrap(),
            "a\t1.234567890123456e-25\nb\t1e30\nc\t1.23e-30\n"
        );
    }

    #[test]
    fn an_error_quotes_the_record_or_key_at_fault() {
        for value in ["", "NaN", "1,5", "1\t2", "1e999", ".", &"9".repeat(30)] {
            let error = combined(Combine::Sum, &format!("k\t{value}"), 100).unwrap_err().to_string();
            assert!(error.contains("got `k<TAB>"), "{error}");
        }
        let huge = format!("k\t{0}\nk\t{0}", "7".repeat(29));
        assert_eq!(
            combined(Combine::Sum, &huge, 1).unwrap_err().to_string(),
            "the sum for `k` has over 28 digits"
        );
    }
}
