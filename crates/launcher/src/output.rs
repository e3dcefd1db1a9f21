//! Writes what commands show. Data goes to stdout, and all else goes to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};

use comfy_table::{Table, presets};
use launcher_deployer::Error;
use launcher_model::Problem;
use serde::Serialize;
use serde_json::Value;

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic if stderr is closed.
pub fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

pub fn warn_all(warnings: impl IntoIterator<Item = impl Display>) {
    for warning in warnings {
        note(format!("warning: {warning}"));
    }
}

pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    print_from(bytes.as_ref())
}

/// A broken pipe is no error, because a reader such as `head` may stop early.
pub fn print_from(source: impl Read) -> Result<(), Error> {
    write_to_reader(source).map(drop)
}

/// Ends the command once its reader has left. It is for a command that only prints, and might go on for ever.
pub fn print_or_exit(bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    if !write_to_reader(bytes.as_ref())? {
        std::process::exit(0);
    }
    Ok(())
}

/// Returns whether stdout still has a reader.
fn write_to_reader(mut source: impl Read) -> Result<bool, Error> {
    let mut stdout = io::stdout().lock();
    match io::copy(&mut source, &mut stdout).and_then(|_| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::Delivery(Problem::new(format!("cannot print all of it: {error}")))),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Error> {
    print(format!("{:#}\n", serde_json::json!(value)))
}

/// kubectl reads YAML 1.1, in which `no` and `1_000` are not text, so all that might be misread is quoted.
pub fn yaml_document(mut value: Value) -> String {
    /// The serializer has to quote text that starts with this mark. The mark is removed afterwards.
    const MARK: &str = "@\u{e000}";
    fn mark(value: &mut Value) {
        match value {
            Value::String(text) => {
                let is_boolean =
                    ["y", "n", "yes", "no", "on", "off"].iter().any(|word| word.eq_ignore_ascii_case(text));
                let is_number = text.starts_with(|c: char| c.is_ascii_digit() || "+.".contains(c));
                if (is_boolean || is_number) && !text.contains('\n') {
                    text.insert_str(0, MARK);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(mark),
            Value::Object(fields) => fields.values_mut().for_each(mark),
            _ => {}
        }
    }
    mark(&mut value);
    format!("---\n{}", serde_yaml::to_string(&value).unwrap_or_default().replace(MARK, ""))
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
