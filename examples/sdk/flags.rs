//! A program reads its arguments as it likes. `clap` would do as well.

/// The word after `name`.
pub fn flag(name: &str) -> Option<String> {
    std::env::args().skip_while(|word| word != name).nth(1)
}

pub fn required(name: &str) -> Result<String, String> {
    flag(name).ok_or_else(|| format!("add `{name} PATH`"))
}
