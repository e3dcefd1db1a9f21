//! Lays out the class path of one of Flink's processes, as Flink's own deployers do.
//!
//! Flink's scripts put all jars under `$FLINK_LIB_DIR` on it, in order of their paths. So that gets numbered links.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use reqwest::Url;

use crate::installation::{Installation, Version, files_in, is_jar, jars_in, name_of};
use crate::jar;
use crate::job::{FlinkJob, UserJars};

pub struct Layout<'a> {
    pub flink: &'a Installation,
    pub job: &'a FlinkJob,
    pub jar: &'a Path,
    /// This holds the shipped files, and is directly within `folder`.
    pub work: &'a Path,
    pub folder: &'a Path,
}

#[derive(Default)]
pub struct ClassPath {
    /// This is for `$FLINK_LIB_DIR`.
    pub libraries: PathBuf,
    /// These jars and folders come after Flink's own on the system class path.
    pub after_flink: Vec<PathBuf>,
    /// These are for the job's own class loader.
    pub user_urls: Vec<String>,
    /// This is for `--jars`, if Flink is to load the job's jar by itself.
    pub jar_argument: Option<String>,
}

/// A jar, with the name that it has in one of Flink's containers on YARN, which decides its place.
type NamedJar = (String, PathBuf);

impl Layout<'_> {
    pub fn build(&self) -> io::Result<ClassPath> {
        let mut class_path = ClassPath { libraries: self.folder.join("lib"), ..ClassPath::default() };
        let mut system = named(&self.flink.home, jars_in(&self.flink.home.join("lib"))?);
        let (shipped_jars, resources): (Vec<_>, Vec<_>) =
            files_in(self.work)?.into_iter().partition(|file| is_jar(file));
        let mut own = named(&self.flink.home, jars_in(&self.flink.home.join("usrlib"))?);

        if self.job.user_jars == UserJars::Disabled && self.flink.version >= Version::CONFIG_YAML {
            class_path.jar_argument = Some(format!("local://{}", url_path(self.jar)?));
        } else {
            let within = jar::extract_libraries(self.jar, &self.folder.join("within"))?;
            let jars = std::iter::once(self.jar.to_owned()).chain(within);
            own.splice(..0, jars.map(|jar| (name_of(Path::new(&self.job.jar)), jar)));
        }
        if self.job.user_jars != UserJars::Disabled {
            system.extend(named(self.work, shipped_jars.clone()));
        }
        system.sort();
        match self.job.user_jars {
            UserJars::Disabled => class_path.user_urls = self.user_urls(own, &shipped_jars)?,
            UserJars::First => _ = system.splice(..0, own),
            UserJars::Last => class_path.after_flink = own.into_iter().map(|(_, jar)| jar).collect(),
            UserJars::Order => {
                system.extend(own);
                system.sort_by(|(one, _), (other, _)| one.cmp(other));
            }
        }
        self.link_in_order(system, &class_path.libraries)?;

        let resource_folders: BTreeSet<_> = resources.iter().filter_map(|file| file.parent()).collect();
        class_path.after_flink.extend(resource_folders.into_iter().map(Path::to_owned));
        Ok(class_path)
    }

    /// Flink's JobManager passes these URLs on to its TaskManagers, so they must hold there too.
    fn user_urls(&self, own: Vec<NamedJar>, shipped: &[PathBuf]) -> io::Result<Vec<String>> {
        // Without this folder, older versions look for the main class on the system class path alone.
        fs::create_dir(self.folder.join("usrlib"))?;
        if self.job.working_directory.is_some() {
            let jars = own.iter().map(|(_, jar)| jar).chain(shipped);
            return jars.map(|jar| Ok(format!("file:{}", url_path(jar)?))).collect();
        }
        // On a cluster each process works in its own copy of the files, so only a relative URL suits them all.
        let folder = url_path(self.folder)?;
        let mut urls = Vec::new();
        for jar in self.link_in_order(own, &self.folder.join("user"))?.iter().chain(shipped) {
            urls.push(format!("file:..{}", &url_path(jar)?[folder.len()..]));
        }
        Ok(urls)
    }

    fn link_in_order(&self, jars: Vec<NamedJar>, folder: &Path) -> io::Result<Vec<PathBuf>> {
        fs::create_dir(folder)?;
        let mut links = Vec::new();
        for (position, (_, jar)) in jars.into_iter().enumerate() {
            // The scripts know Flink's own jar by its name, which no other may resemble.
            let name = if jar == self.flink.main_jar { name_of(&jar) } else { format!("{position:05}.jar") };
            symlink(jar, folder.join(&name))?;
            links.push(folder.join(name));
        }
        Ok(links)
    }
}

fn named(base: &Path, jars: Vec<PathBuf>) -> Vec<NamedJar> {
    jars.into_iter().map(|jar| (jar.strip_prefix(base).unwrap_or(&jar).display().to_string(), jar)).collect()
}

/// Also escapes commas and semicolons, because Flink splits lists of URLs at them.
fn url_path(path: &Path) -> io::Result<String> {
    let url = Url::from_file_path(std::path::absolute(path)?).map_err(|()| io::ErrorKind::InvalidFilename)?;
    Ok(url.path().replace(',', "%2C").replace(';', "%3B"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installation::tests::with_jars;

    /// Returns the names on the system class path, and the URLs of the job's own class loader.
    fn lay_out(user_jars: UserJars) -> (String, String) {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        let flink = with_jars(&path("home"), &["flink-dist-1.16.3.jar", "a.jar", "../usrlib/u.jar"]).unwrap();
        fs::create_dir_all(path("attempt/work/conf")).unwrap();
        fs::write(path("attempt/work/conf/app.properties"), "").unwrap();
        fs::write(path("attempt/work/a b.jar"), "").unwrap();
        jar::tests::write(&path("job.jar"), &[("lib/inner.jar", "")]);
        let job = FlinkJob { jar: "job.jar".into(), user_jars, ..FlinkJob::default() };
        let layout = Layout {
            flink: &flink,
            job: &job,
            jar: &path("job.jar"),
            work: &path("attempt/work"),
            folder: &path("attempt"),
        };
        let built = layout.build().unwrap();
        let system = jars_in(&built.libraries).unwrap().into_iter().chain(built.after_flink);
        let names: Vec<_> = system.map(|link| name_of(&link.canonicalize().unwrap())).collect();
        (names.join("|").replace("flink-dist-1.16.3.jar", "FLINK"), built.user_urls.join(";"))
    }

    #[test]
    fn the_job_s_jars_go_where_the_option_says() {
        let own_loader =
            "file:../user/00000.jar;file:../user/00001.jar;file:../user/00002.jar;file:../work/a%20b.jar";
        let cases = [
            (UserJars::Order, "a b.jar|job.jar|0.jar|a.jar|u.jar|FLINK|conf", ""),
            (UserJars::First, "job.jar|0.jar|u.jar|a b.jar|a.jar|FLINK|conf", ""),
            (UserJars::Last, "a b.jar|a.jar|FLINK|job.jar|0.jar|u.jar|conf", ""),
            (UserJars::Disabled, "a.jar|FLINK|conf", own_loader),
        ];
        for (user_jars, system, urls) in cases {
            assert_eq!(lay_out(user_jars), (system.to_owned(), urls.to_owned()));
        }
    }
}
