//! Checks that the walker finds the same files however a store lists them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use launcher_formats::is_hidden_input;

use super::*;

const FOLDER_NAMES: [&str; 5] = ["a", "ab", "b", "_h", ".h"];
const FILE_NAMES: [&str; 6] = ["a.txt", "ab.txt", "c", "_SUCCESS", ".c.txt", "f[1].txt"];
const SEGMENTS: [&str; 14] =
    ["*", "*", "**", "**", "a", "b", "c", "a*", "?", "[ab]", "*.txt", "_h", ".*", "f[1].txt"];

/// Lists level by level as HDFS does, or with `FLAT` as a bucket does.
struct InMemory<'a, const FLAT: bool> {
    files: &'a BTreeSet<PathBuf>,
    listed_folders: RefCell<Vec<PathBuf>>,
    subtree_calls: Cell<usize>,
}

impl<'a, const FLAT: bool> InMemory<'a, FLAT> {
    fn new(files: &'a BTreeSet<PathBuf>) -> Self {
        Self { files, listed_folders: RefCell::default(), subtree_calls: Cell::new(0) }
    }

    fn paths_within(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        let paths = self.files.iter().filter_map(move |file| file.strip_prefix(folder).ok());
        paths.filter(|within| !within.as_os_str().is_empty())
    }

    fn node(&self, path: PathBuf) -> Node<()> {
        if self.files.contains(&path) { Node::file(path, ()) } else { Node::folder(path) }
    }

    fn find(&self, pattern: &str) -> Vec<PathBuf> {
        let query = Query { base: Path::new(""), pattern, shown: pattern, is_hidden: &is_hidden_input };
        find(self, &query).unwrap().unwrap_or_default().into_keys().collect()
    }
}

impl<const FLAT: bool> Tree for InMemory<'_, FLAT> {
    type Details = ();
    const IS_FLAT: bool = FLAT;

    fn look_up(&self, path: &Path) -> Result<Option<Node<()>>, Problem> {
        let exists = self.files.contains(path) || (!FLAT && self.paths_within(path).next().is_some());
        Ok(exists.then(|| self.node(path.to_owned())))
    }

    fn list_children(
        &self,
        folders: &[PathBuf],
        filter: &NameFilter<'_>,
        visit: &mut dyn FnMut(Node<()>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        for folder in folders {
            self.listed_folders.borrow_mut().push(folder.clone());
            let names: BTreeSet<_> =
                self.paths_within(folder).filter_map(|path| path.iter().next()).collect();
            for name in names {
                if name.to_string_lossy().starts_with(filter.prefix()) {
                    visit(self.node(folder.join(name)))?;
                }
            }
        }
        Ok(())
    }

    fn list_subtrees(
        &self,
        roots: &[PathBuf],
        is_wanted: &dyn Fn(&Path) -> bool,
        visit: &mut dyn FnMut(PathBuf, ()) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.subtree_calls.set(self.subtree_calls.get() + 1);
        for root in roots {
            for within in self.paths_within(root) {
                // Only a flat tree gets to see a file in a folder that is not wanted.
                let mut folders = within.ancestors().skip(1);
                if is_wanted(within) && (FLAT || folders.all(is_wanted)) {
                    visit(root.join(within), ())?;
                }
            }
        }
        Ok(())
    }
}

fn random_file(rng: &mut Rng) -> PathBuf {
    let folder: PathBuf = (0..rng.usize(0..4)).map(|_| rng.choice(FOLDER_NAMES).unwrap()).collect();
    folder.join(rng.choice(FILE_NAMES).unwrap())
}

fn random_pattern(rng: &mut Rng) -> String {
    let segments: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.choice(SEGMENTS).unwrap()).collect();
    segments.join("/")
}

fn find_on_disk(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let listed = match crate::list(base, pattern, is_hidden_input) {
        Err(problem) if problem.kind == ProblemKind::NoSuchFile => Vec::new(),
        listed => listed.unwrap(),
    };
    let files = listed.iter().filter(|listed| listed.len.is_some());
    files.map(|file| file.path.strip_prefix(base).unwrap().to_owned()).collect()
}

#[test]
fn every_kind_of_tree_gives_the_same_files_as_a_disk() {
    let mut patterns_with_files = 0;
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let files: BTreeSet<_> = (0..30).map(|_| random_file(&mut rng)).collect();
        let disk = tempfile::tempdir().unwrap();
        for file in &files {
            let path = disk.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "x").unwrap();
        }

        for _ in 0..100 {
            let pattern = random_pattern(&mut rng);
            let case = format!("seed {seed}, pattern {pattern}");
            let expected = find_on_disk(disk.path(), &pattern);
            patterns_with_files += usize::from(!expected.is_empty());

            let by_level = InMemory::<false>::new(&files);
            assert_eq!(by_level.find(&pattern), expected, "{case}");
            if !pattern.split('/').any(|segment| is_hidden_input(segment.as_ref())) {
                let listed = by_level.listed_folders.borrow();
                assert!(!listed.iter().flatten().any(is_hidden_input), "{case}");
            }

            let flat = InMemory::<true>::new(&files);
            assert_eq!(flat.find(&pattern), expected, "{case}");
            let most_calls = if pattern.contains('[') { 2 } else { 1 };
            assert!((1..=most_calls).contains(&flat.subtree_calls.get()), "{case}");
        }
    }
    assert!(patterns_with_files > 500, "only {patterns_with_files} patterns matched a file");
}

#[test]
fn a_folder_with_brackets_in_its_name_is_taken_as_it_is() {
    let files = BTreeSet::from(["run[1]/a", "run1/b"].map(PathBuf::from));
    for pattern in ["run[1]", "run[1]/"] {
        assert_eq!(InMemory::<true>::new(&files).find(pattern), [Path::new("run[1]/a")]);
        assert_eq!(InMemory::<false>::new(&files).find(pattern), [Path::new("run[1]/a")]);
    }
}

#[test]
fn a_final_slash_asks_for_folders_and_follows_links_to_them() {
    let disk = tempfile::tempdir().unwrap();
    let at = |name: &str| disk.path().join(name);
    fs::create_dir(at("folder")).unwrap();
    fs::write(at("folder/inner"), "").unwrap();
    fs::write(at("file"), "").unwrap();
    std::os::unix::fs::symlink(at("folder"), at("link")).unwrap();
    std::os::unix::fs::symlink(at("nowhere"), at("broken")).unwrap();

    assert_eq!(find_on_disk(disk.path(), "*/"), ["folder/inner", "link/inner"].map(PathBuf::from));
    assert!(find_on_disk(disk.path(), "file/").is_empty());
    let problem = crate::list_on_disk(disk.path(), "*").unwrap_err();
    assert_eq!(problem.hint.as_deref(), Some("check its permissions and links"));
}
