//! Reads from a jar what Flink's own client would: its manifest, and the jars within it.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use launcher_storage::at;
use zip::ZipArchive;
use zip::result::ZipError;

/// A signed jar's manifest goes on with a section for each class, and only its first section is needed.
const MANIFEST_BYTES: u64 = 1 << 20;

fn open(jar: &Path) -> io::Result<ZipArchive<BufReader<File>>> {
    let archive = File::open(jar).and_then(|file| Ok(ZipArchive::new(BufReader::new(file))?));
    archive.map_err(at(jar.display()))
}

/// Returns the first of these attributes that the manifest has.
pub fn attribute(jar: &Path, names: &[&str]) -> io::Result<Option<String>> {
    let mut manifest = Vec::new();
    match open(jar)?.by_name("META-INF/MANIFEST.MF") {
        Ok(file) => file.take(MANIFEST_BYTES).read_to_end(&mut manifest)?,
        Err(ZipError::FileNotFound) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    Ok(attribute_in(&String::from_utf8_lossy(&manifest), names))
}

fn attribute_in(manifest: &str, names: &[&str]) -> Option<String> {
    // A line that starts with a space continues the one before it.
    let unfolded = manifest.replace("\r\n", "\n").replace("\n ", "");
    let first_section = unfolded.lines().take_while(|line| !line.is_empty());
    let attributes: Vec<_> = first_section.filter_map(|line| line.split_once(':')).collect();
    let (_, value) =
        names.iter().find_map(|name| attributes.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)))?;
    Some(value.trim().to_owned())
}

/// Flink puts the jars in a job jar's `lib` on the class path too. This copies them to `folder`, and returns them.
pub fn extract_libraries(jar: &Path, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut archive = open(jar)?;
    fs::create_dir_all(folder)?;
    let mut libraries = Vec::new();
    for index in 0..archive.len() {
        let name = archive.name_for_index(index).transpose()?.unwrap_or_default();
        if name.starts_with("lib/") && name.ends_with(".jar") {
            let library = folder.join(format!("{index}.jar"));
            io::copy(&mut archive.by_index(index)?, &mut File::create(&library)?)?;
            libraries.push(library);
        }
    }
    Ok(libraries)
}

#[cfg(test)]
pub mod tests {
    use std::io::Write;

    use zip::ZipWriter;
    use zip::write::SimpleFileOptions;

    use super::*;

    pub fn write(jar: &Path, files: &[(&str, &str)]) {
        let mut archive = ZipWriter::new(File::create(jar).unwrap());
        for (name, content) in files {
            archive.start_file(*name, SimpleFileOptions::default()).unwrap();
            archive.write_all(content.as_bytes()).unwrap();
        }
        archive.finish().unwrap();
    }

    #[test]
    fn a_manifest_has_folded_lines_and_names_in_any_case() {
        let manifest = "Main-Class: a.B\r\nProgram-Class: org.exa\r\n mple.Job\r\n\r\nName: later\r\n";
        assert_eq!(attribute_in(manifest, &["program-class", "Main-Class"]).unwrap(), "org.example.Job");
        assert_eq!(attribute_in(manifest, &["Name"]), None);
    }
}
