//! An installation of Flink: its version, its jars, and the configuration file that this version reads.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use launcher_config::value::Pairs;
use launcher_model::Problem;
use walkdir::WalkDir;

use crate::jar;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl Version {
    const OLDEST: Self = Self(1, 16);
    /// A new major version may drop what the launcher relies on.
    const NEXT_MAJOR: Self = Self(3, 0);
    /// From here on Flink has `env.java.opts.all` and `high-availability.type`.
    pub const NESTABLE_KEYS: Self = Self(1, 17);
    /// From here on Flink reads `config.yaml`, and its standalone JobManager takes `--jars`.
    pub const CONFIG_YAML: Self = Self(1, 19);

    /// Reads the start of a text such as `1.17.1-amzn-1` or `1.20-SNAPSHOT`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(['.', '-']).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// `place` begins a sentence that says where this version was found.
    pub fn check(self, place: &str) -> Result<(), Problem> {
        if (Self::OLDEST..Self::NEXT_MAJOR).contains(&self) {
            return Ok(());
        }
        Err(Problem::new(format!("{place} holds Flink {self}, which the launcher cannot run"))
            .hint(format!("use Flink {} to 2.3", Self::OLDEST)))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

pub struct Installation {
    pub home: PathBuf,
    pub version: Version,
    /// This is `flink-dist`, which holds Flink's runtime.
    pub main_jar: PathBuf,
}

impl Installation {
    /// Fails unless `home` holds a Flink that the launcher can run.
    pub fn at(home: PathBuf) -> Result<Self, Problem> {
        let place = home.display().to_string();
        let missing = |part: &str| {
            Problem::new(format!("there is no Flink in {place}, which lacks {part}"))
                .hint("set $FLINK_HOME to the folder that holds Flink's `bin` and `lib`, or use an image with Flink")
        };
        if !home.join("bin/standalone-job.sh").is_file() {
            return Err(missing("bin/standalone-job.sh"));
        }
        let mut jars = jars_in(&home.join("lib")).unwrap_or_default().into_iter();
        let main_jar = jars
            .find(|jar| name_of(jar).starts_with("flink-dist"))
            .ok_or_else(|| missing("lib/flink-dist*.jar"))?;
        let version = version_of(&main_jar).ok_or_else(|| {
            Problem::new(format!("{} does not say which version of Flink it is", main_jar.display()))
                .hint("give it its original name, such as flink-dist-1.20.1.jar")
        })?;
        version.check(&place)?;
        Ok(Self { home, version, main_jar })
    }

    /// Writes the options into `directory`, in the file that this version reads.
    pub fn write_config(&self, directory: &Path, config: &Pairs) -> io::Result<()> {
        if self.version >= Version::CONFIG_YAML {
            return fs::write(
                directory.join("config.yaml"),
                serde_yaml::to_string(config).map_err(io::Error::other)?,
            );
        }
        let mut lines = String::new();
        for (key, value) in config {
            // The older file has no quotes, so Flink would cut such a value short.
            if [key, value].iter().any(|text| text.contains(['#', '\n', '\r'])) {
                let version = self.version;
                return Err(io::Error::other(format!(
                    "Flink {version} cannot take a `#` or a line break in `{key}`"
                )));
            }
            lines += &format!("{key}: {value}\n");
        }
        fs::write(directory.join("flink-conf.yaml"), lines)
    }
}

/// Vendors link a name without a version to the jar, and then only its manifest tells.
fn version_of(main_jar: &Path) -> Option<Version> {
    let name = name_of(main_jar);
    // Older names have Scala's version too, as in `flink-dist_2.12-1.14.6.jar`.
    let from_name = name.splitn(3, '-').nth(2).and_then(Version::parse);
    from_name.or_else(|| Version::parse(&jar::attribute(main_jar, &["Implementation-Version"]).ok()??))
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns the files at any depth, in order of their names. A missing folder has none.
pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

pub fn jars_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(files_in(folder)?.into_iter().filter(|file| is_jar(file)).collect())
}

pub fn is_jar(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "jar")
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn with_jars(home: &Path, jars: &[&str]) -> Result<Installation, Problem> {
        for file in jars.iter().map(|jar| format!("lib/{jar}")).chain(["bin/standalone-job.sh".to_owned()]) {
            fs::create_dir_all(home.join(&file).parent().unwrap()).unwrap();
            fs::write(home.join(file), "").unwrap();
        }
        Installation::at(home.to_owned())
    }

    #[test]
    fn the_version_comes_from_the_main_jar_and_decides_the_file() {
        let cases = [
            ("flink-dist-1.16.3.jar", "flink-conf.yaml", "a: b: c\n"),
            ("flink-dist-1.18-SNAPSHOT.jar", "flink-conf.yaml", "a: b: c\n"),
            ("flink-dist-1.19.1-amzn-1.jar", "config.yaml", "a: 'b: c'\n"),
        ];
        for (jar, file, content) in cases {
            let home = tempfile::tempdir().unwrap();
            let flink = with_jars(home.path(), &[jar]).unwrap();
            flink.write_config(home.path(), &[("a".into(), "b: c".into())].into()).unwrap();
            assert_eq!(fs::read_to_string(home.path().join(file)).unwrap(), content);
            let with_comment = flink.write_config(home.path(), &[("a".into(), "b#c".into())].into());
            assert_eq!(with_comment.is_ok(), file == "config.yaml");
        }
    }

    #[test]
    fn other_versions_are_refused_by_name() {
        let cases = [
            ("flink-dist_2.12-1.14.6.jar", "holds Flink 1.14,"),
            ("flink-dist-3.0.0.jar", "holds Flink 3.0,"),
            ("flink-dist.jar", "does not say which version"),
            ("other.jar", "lacks lib/flink-dist*.jar"),
        ];
        for (jar, told) in cases {
            let problem = with_jars(tempfile::tempdir().unwrap().path(), &[jar]).err().unwrap();
            assert!(problem.message.contains(told), "{problem}");
        }
    }
}
