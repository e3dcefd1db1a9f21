//! Decides whether each of a job's paths is on the client or on the cluster, and which files must be shipped.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Component, Path, PathBuf};

use launcher_config::Config;
use launcher_config::options::Optional;
use launcher_jobfile::{JobPath, ProgramFiles};
use launcher_model::{FileSource, InputFile, Location, Problem, ProblemKind, Program, Reading, Side};
use launcher_storage::archive::PackedFile;
use launcher_storage::{at, bundle, list, list_on_disk, normalize};

use crate::FileSystem;
use crate::splits::share_lines;

/// Places a job's paths, and gathers the files for its bundle.
pub struct Paths<'a> {
    file_system: &'a FileSystem,
    /// The key is the file's name in the bundle.
    bundle_files: BTreeMap<PathBuf, PackedFile>,
    /// Each input file that is shipped has a number, which names it in the bundle.
    shipped_inputs: HashMap<Location, u32>,
    outputs: Vec<Location>,
    /// The files and folders that `files` and `read` name.
    inputs: Vec<Location>,
}

impl<'a> Paths<'a> {
    pub fn new(file_system: &'a FileSystem) -> Self {
        Self {
            file_system,
            bundle_files: BTreeMap::new(),
            shipped_inputs: HashMap::new(),
            outputs: Vec::new(),
            inputs: Vec::new(),
        }
    }

    pub fn into_bundle_files(self) -> Vec<PackedFile> {
        self.bundle_files.into_values().collect()
    }

    /// Adds one of the job's `files`.
    /// It keeps its relative path, or only its name if it is outside the job's folder.
    pub fn add_file(&mut self, path: &JobPath) -> Result<(), Problem> {
        check_spelling(&path.text, false)?;
        self.inputs.push(on_this_machine(path));
        let listed = list(&path.base, &path.text, |name| name == ".git" || name == "__pycache__")?;
        let is_inside = Path::new(&path.text)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        // A folder is listed before its contents, so `top` is the match of the glob that the file belongs to.
        let mut top: Option<PathBuf> = None;
        for file in listed {
            let top = match &top {
                Some(top) if file.path.starts_with(top) => top,
                _ => top.insert(file.path.clone()),
            };
            let base = if is_inside { &path.base } else { top.parent().unwrap_or(top) };
            let relative =
                without_dots(&file.path).strip_prefix(without_dots(base)).unwrap_or(Path::new("")).to_owned();
            let name = bundle::files_folder(Path::new("")).join(&relative);
            self.add_to_files(PackedFile {
                source: file.path,
                name,
                len: file.len,
                ..PackedFile::default()
            })?;
        }
        Ok(())
    }

    /// Refuses a second file of one name, which would silently replace the first. Two folders are merged.
    fn add_to_files(&mut self, packed: PackedFile) -> Result<(), Problem> {
        if let Some(other) = self.bundle_files.get(&packed.name)
            && (other.len.is_some() || packed.len.is_some())
            && normalize(&other.source) != normalize(&packed.source)
        {
            let name = packed.name.strip_prefix(bundle::files_folder(Path::new(""))).unwrap_or(&packed.name);
            let (first, second) = (other.source.display(), packed.source.display());
            let message = format!("{first} and {second} would both be `{}` for a task", name.display());
            return Err(Problem::new(message).hint("rename one of them"));
        }
        self.bundle_files.insert(packed.name.clone(), packed);
        Ok(())
    }

    /// Adds a file or a folder to the job's `files`, under the last part of its path.
    pub fn add_by_name(&mut self, path: &str) -> Result<(), Problem> {
        check_spelling(path, false)?;
        let source = Path::new(path);
        // A path such as `..` has a name only once it is normalized.
        let normalized = normalize(source);
        let name = source.file_name().or(normalized.file_name()).unwrap_or_default();
        let files = packed_as(source, &bundle::files_folder(Path::new("")).join(name))?;
        files.into_iter().try_for_each(|packed| self.add_to_files(packed))
    }

    /// Adds a file or a folder to the bundle under the given name.
    pub fn add_as(&mut self, source: &Path, name: &Path) -> Result<(), Problem> {
        for packed in packed_as(source, name)? {
            self.bundle_files.insert(packed.name.clone(), packed);
        }
        Ok(())
    }

    pub fn add_read(&mut self, path: &JobPath, source: &mut FileSource) -> Result<(), Problem> {
        if let Some(url) = parse_url(&path.text)? {
            self.inputs.push(url.clone());
            source.unlisted.push(url);
            return Ok(());
        }
        check_spelling(&path.text, true)?;
        self.inputs.push(on_this_machine(path));
        if self.file_system.volume_of(&path.text).is_some() {
            source.unlisted.push(Location::Disk(path.text.clone().into()));
            return Ok(());
        }
        for mut file in unless_optional(list_on_disk(&path.base, &path.text), source.is_optional)? {
            if !self.file_system.is_shared_with_client {
                self.ship_input(&mut file);
            }
            source.files.push(file);
        }
        Ok(())
    }

    fn ship_input(&mut self, file: &mut InputFile) {
        let next = self.shipped_inputs.len() as u32;
        let number = *self.shipped_inputs.entry(file.path.clone()).or_insert(next);
        let name = bundle::shipped_input(Path::new(""), number);
        let packed = PackedFile {
            source: file.path.path().to_owned(),
            name: name.clone(),
            len: Some(file.len),
            mode: None,
            listed: Some(file.clone()),
        };
        // Every stage that reads the file gets one copy of it, as it was first listed.
        file.len = self.bundle_files.entry(name).or_insert(packed).len.unwrap_or_default();
        file.shipped = Some(number);
        file.stamp = None;
    }

    /// Adds a program's own records.
    /// They are shipped on every target, since their file goes when the program ends.
    pub fn add_records(&mut self, lines: &Path, tasks: u32) -> io::Result<FileSource> {
        let mut file = InputFile::new(Location::Disk(lines.to_owned()), lines.metadata()?.len());
        self.ship_input(&mut file);
        file.path = Location::Disk("the program's records".into());
        let reading = Reading::ProgramRecords;
        Ok(FileSource {
            files: vec![file],
            splits: share_lines(lines, tasks)?,
            reading,
            ..FileSource::default()
        })
    }

    pub fn add_program(&mut self, program: &Program, files: &ProgramFiles) -> io::Result<()> {
        let root = Path::new("");
        for (id, file) in &files.values {
            self.add_program_file(file, bundle::value(root, *id))?;
        }
        if let Some(executable) = &files.executable {
            self.add_program_file(executable, bundle::executable(root, &program.file_name))?;
        }
        Ok(())
    }

    fn add_program_file(&mut self, source: &Path, name: PathBuf) -> io::Result<()> {
        let len = Some(source.metadata().map_err(at(source.display()))?.len());
        let packed =
            PackedFile { source: source.to_owned(), name: name.clone(), len, ..PackedFile::default() };
        self.bundle_files.insert(name, packed);
        Ok(())
    }

    fn place_output(&self, path: &JobPath) -> Result<(Location, Side), Problem> {
        if let Some(url) = parse_url(&path.text)? {
            if url.name().is_empty() {
                let store = if url.on_hdfs().is_some() { "file system" } else { "bucket" };
                return Err(Problem::new(format!("{url} is a whole {store}")).hint("write to a folder on it"));
            }
            return Ok((url, Side::Cluster));
        }
        check_spelling(&path.text, true)?;
        let written = Path::new(&path.text);
        if self.file_system.is_shared_with_client {
            return Ok((on_this_machine(path), Side::Cluster));
        }
        match self.file_system.volume_of(&path.text) {
            Some(volume) if volume == written => {
                Err(Problem::new(format!("{} is a whole volume", path.text)).hint("write to a folder on it"))
            }
            Some(_) => Ok((Location::Disk(written.components().collect()), Side::Cluster)),
            None if written.is_relative() => Ok((on_this_machine(path), Side::Client)),
            None => {
                let FileSystem { durable_storage, why_not_writable, .. } = self.file_system;
                let hint = format!(
                    "give a relative path, which comes back to this machine, or write to {durable_storage}"
                );
                Err(Problem::new(format!("{} {why_not_writable}", path.text)).hint(hint))
            }
        }
    }

    pub fn add_write(&mut self, path: &JobPath) -> Result<(Location, Side), Problem> {
        let (folder, side) = self.place_output(path)?;
        if folder.path().to_str().is_none() || folder.name().is_empty() {
            return Err(
                Problem::new(format!("{folder} cannot be an output folder")).hint("write to another path")
            );
        }
        if let Some(other) = self.outputs.iter().find(|other| other.overlaps(&folder)) {
            let problem = Problem::new(format!("the outputs {other} and {folder} overlap"));
            return Err(problem.hint("give each stage a folder of its own"));
        }
        self.outputs.push(folder.clone());
        Ok((folder, side))
    }

    /// Places the folder that an option names for `what`, such as "checkpoints". It must outlast the cluster.
    ///
    /// Add the inputs and outputs first, since the folder must not be within any of them.
    pub fn place_lasting(
        &self,
        config: &Config,
        option: &Optional<PathBuf>,
        what: &str,
    ) -> Result<Option<Location>, Problem> {
        let Some(given) = config.find(option) else { return Ok(None) };
        let Some(absolute) = config.path(option) else { return Ok(None) };
        match self.lasting_folder(&given.to_string_lossy(), &absolute, option.key, what) {
            Ok(folder) => Ok(Some(folder)),
            Err(problem) => Err(config.blame(option, problem)),
        }
    }

    /// `absolute` is what `text` stands for on this machine.
    fn lasting_folder(
        &self,
        text: &str,
        absolute: &Path,
        key: &str,
        what: &str,
    ) -> Result<Location, Problem> {
        let folder = if let Some(url) = parse_url(text)? {
            url
        } else if self.file_system.is_shared_with_client {
            check_spelling(text, true)?;
            Location::Disk(normalize(absolute))
        } else if self.file_system.holds(text) {
            Location::Disk(text.into())
        } else {
            return Err(Problem::new(format!("{what} in {text} would vanish with the cluster"))
                .hint(format!("keep them on {}", self.file_system.durable_storage)));
        };
        for (role, paths) in [("output", &self.outputs), ("input", &self.inputs)] {
            if let Some(path) = paths.iter().find(|path| folder.is_within(path)) {
                let problem = Problem::new(format!("`{key}` is within the {role} {path}"));
                return Err(problem.hint("give it a folder of its own"));
            }
        }
        Ok(folder)
    }
}

/// Forgives a pattern that matches nothing, if the input is optional. Any other failure to list it stays one.
pub(crate) fn unless_optional(
    listed: Result<Vec<InputFile>, Problem>,
    is_optional: bool,
) -> Result<Vec<InputFile>, Problem> {
    match listed {
        Err(problem) if is_optional && problem.kind == ProblemKind::NoSuchFile => Ok(Vec::new()),
        other => other,
    }
}

fn on_this_machine(path: &JobPath) -> Location {
    Location::Disk(normalize(&path.base.join(&path.text)))
}

/// Returns `None` for a path on a disk.
fn parse_url(text: &str) -> Result<Option<Location>, Problem> {
    let url = match Location::parse(text) {
        Location::Disk(_) => return Ok(None),
        Location::Hdfs(url) => return Ok(Some(Location::Hdfs(url))),
        Location::Object(url) => url,
    };
    // The URL is not quoted, since it may hold a secret key.
    if url.bucket.is_empty()
        || url.bucket.contains(|c: char| !c.is_ascii_alphanumeric() && !"-._@".contains(c))
    {
        return Err(Problem::new("the URL does not start with the name of a bucket")
            .hint("write `s3://BUCKET/KEY`; the endpoint and the credentials come from variables"));
    }
    if url.key.split('/').any(|part| part == "..") {
        return Err(Problem::new(format!("{url} holds `..`, which a bucket does not resolve"))
            .hint("spell the key out"));
    }
    Ok(Some(Location::Object(url)))
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

fn check_spelling(path: &str, may_be_url: bool) -> Result<(), Problem> {
    if path.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric())) {
        let other = if may_be_url { ", or an s3://, gs://, az:// or hdfs:// URL" } else { "" };
        return Err(Problem::new(format!("`{path}` is a URL that cannot be used here"))
            .hint(format!("give a path on this machine{other}")));
    }
    if path.starts_with("~/") {
        return Err(
            Problem::new(format!("the `~` in `{path}` is not expanded")).hint("spell out the home directory")
        );
    }
    Ok(())
}

/// Lists a file, or a folder and all in it, as the bundle would have them under `name`.
fn packed_as(source: &Path, name: &Path) -> Result<Vec<PackedFile>, Problem> {
    let mut packed = Vec::new();
    for file in list(Path::new(""), &launcher_formats::glob::escape(&source.to_string_lossy()), |_| false)? {
        let name = name.iter().chain(file.path.strip_prefix(source).unwrap_or(Path::new(""))).collect();
        packed.push(PackedFile { source: file.path, name, len: file.len, ..PackedFile::default() });
    }
    Ok(packed)
}
