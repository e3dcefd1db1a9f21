//! Data goes to stdout, and all else to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};

use comfy_table::{Table, presets};
use launcher_deployer::Error;
use launcher_model::Problem;
use serde::Serialize;

pub fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    print_from(bytes.as_ref())
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print_from(mut source: impl Read) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    match io::copy(&mut source, &mut stdout).and_then(|_| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Delivery(Problem::new(format!("cannot write to stdout: {error}"))))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Error> {
    print(format!("{:#}\n", serde_json::json!(value)))
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}
