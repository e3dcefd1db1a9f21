//! What the name of a file or a folder says about its place in a table.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;

/// Hadoop, Chrome and WinSCP end an unfinished file's name so, and Hadoop marks a bucket's folders with the last.
const NOT_DATA: [&str; 4] = ["._COPYING_", ".crdownload", ".filepart", "_$folder$"];

/// Whether folders and wildcards skip the name. As in Spark, `_SUCCESS` is hidden and `_source=web` is not.
pub fn is_hidden_input(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".")
        // Each ext4 volume has this folder, which only root can enter.
        || name == b"lost+found"
        || (name.starts_with(b"_") && !name.contains(&b'='))
        || NOT_DATA.iter().any(|suffix| name.ends_with(suffix.as_bytes()))
}

/// Whether a folder's name has the form `key=value`.
pub fn is_partition_folder(name: &str) -> bool {
    !name.starts_with(['=', '.']) && name.contains('=')
}

/// Returns the `key=value` folders with which a file's path in a table begins, such as `day=1/region=eu`.
pub fn partition_of(file: &str) -> io::Result<&str> {
    let folders = file.rsplit_once('/').map_or("", |(folders, _)| folders);
    let partition_folders = folders.split('/').take_while(|name| is_partition_folder(name));
    let len_with_slashes: usize = partition_folders.map(|name| name.len() + 1).sum();
    if len_with_slashes == 0 {
        return Err(io::Error::other(format!(
            "`{file}` is in no partition; with `replace: partitions`, each file goes in a folder such as `day=2026-01-31`"
        )));
    }
    Ok(&file[..len_with_slashes - 1])
}

/// Returns the partitions that hold these files. None may lie within another, since that one is replaced whole.
pub fn partitions_of<'a>(files: impl IntoIterator<Item = &'a str>) -> io::Result<BTreeSet<&'a str>> {
    let partitions = files.into_iter().map(partition_of).collect::<io::Result<BTreeSet<_>>>()?;
    for partition in &partitions {
        if let Some(outer) = outer_folders(partition).find(|outer| partitions.contains(outer)) {
            return Err(io::Error::other(format!(
                "the job wrote files to both `{outer}` and `{partition}`; give all partitions the same keys"
            )));
        }
    }
    Ok(partitions)
}

/// Yields the folders that a relative path lies in, from the outermost on.
pub fn outer_folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_and_unfinished_uploads_are_hidden_and_partitions_are_not() {
        for name in ["_SUCCESS", "_temporary", ".a=1.crc", "b.txt._COPYING_", "day=1_$folder$"] {
            assert!(is_hidden_input(name.as_ref()), "{name}");
        }
        for name in ["_source=web", "a_b", "data.part", "x.tmp"] {
            assert!(!is_hidden_input(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn a_partition_is_the_leading_key_value_folders() {
        assert_eq!(partition_of("day=1/region=eu/a=b.parquet").unwrap(), "day=1/region=eu");
        assert_eq!(partition_of("day=1/images/size=2/a.png").unwrap(), "day=1");
        for file in ["a.parquet", "day=1", "data/day=1/a", "=1/a"] {
            assert!(partition_of(file).unwrap_err().to_string().contains("is in no partition"), "{file}");
        }
        assert_eq!(partitions_of(["d=1/a", "d=1/b", "d=10/h=1/a"]).unwrap().len(), 2);
        let nested = partitions_of(["d=1/a", "d=1-2/a", "d=1/h=1/a"]).unwrap_err();
        assert!(nested.to_string().contains("both `d=1` and `d=1/h=1`"));
    }
}
