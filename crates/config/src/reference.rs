//! Generates the manual's table of options.

use crate::options;

/// All options as the Markdown table of `docs/configuration.md`.
pub fn reference_table() -> String {
    let mut table = "| Key | Type | Default | Meaning |\n|---|---|---|---|\n".to_owned();
    for option in options::ALL {
        let default = option.default.filter(|text| !text.is_empty()).map(|text| format!("`{text}`"));
        let default = default.unwrap_or_default();
        table += &format!("| `{}` | {} | {default} | {} |\n", option.key, option.type_name, option.help);
    }
    table
}
