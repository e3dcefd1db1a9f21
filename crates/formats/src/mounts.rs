//! Linux's table of mount points.

use std::path::PathBuf;

pub const TABLE: &str = "/proc/self/mountinfo";

/// Returns the mount points in the content of [`TABLE`].
pub fn mount_points(table: &[u8]) -> Vec<PathBuf> {
    let unescape = |path: &str| {
        path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
    };
    let table = String::from_utf8_lossy(table);
    table.lines().filter_map(|line| Some(unescape(line.split(' ').nth(4)?).into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_another_encoding_hides_no_other() {
        let table = b"1 0 8:1 / /caf\xe9 rw\n2 1 8:2 / /my\\040data\\011\\134 rw\n";
        assert_eq!(mount_points(table)[1], PathBuf::from("/my data\t\\"));
    }
}
