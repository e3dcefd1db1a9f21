//! The numbered folders in which a task leaves files for each task of a `files` child.
//!
//! They must all exist when the task starts, although it may use only one. Making, searching and removing them for
//! each task would take time for each pair of tasks. So the kernel reports which ones a task has touched, and the
//! next task takes the others over.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use launcher_runtime::blocking::block_in_place;
use launcher_storage::remove_tree;
use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::groups;

/// Fewer folders than this are made anew in less time than it takes to look for processes inside them.
const MIN_REUSED: u32 = 32;
/// Each set takes one of the inotify instances that all of a user's processes on the machine share.
const MAX_SPARE_SETS: usize = 8;
/// The magic numbers of ext4, XFS, Btrfs, tmpfs and overlayfs. On others, another machine could write unnoticed.
const LOCAL_FILE_SYSTEMS: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];

pub struct PartitionFolders {
    /// The spare sets lie here.
    home: PathBuf,
    spare: Mutex<Vec<FolderSet>>,
    lent: Mutex<Vec<FolderSet>>,
}

/// A folder with the numbered folders in it, and a watch on each of them.
struct FolderSet {
    place: PathBuf,
    count: u32,
    /// The inode and the mode that the outer folder was made with.
    identity: (u64, u32),
    inotify: OwnedFd,
    /// The number of the folder that each watch is on. The outer folder's watch is not in here.
    numbers: HashMap<i32, u32>,
    /// The names in the outer folder at or below which something has changed. It is `None` once events were lost.
    touched: Option<BTreeSet<OsString>>,
}

impl PartitionFolders {
    pub fn new(home: PathBuf) -> Self {
        Self { home, spare: Mutex::default(), lent: Mutex::default() }
    }

    /// Makes `output`, with the folders `0` to `count - 1` in it.
    pub fn make(&self, output: &Path, count: u32) -> io::Result<()> {
        fs::create_dir_all(output)?;
        let make_all = || (0..count).try_for_each(|number| fs::create_dir(output.join(number.to_string())));
        if count < MIN_REUSED {
            return make_all();
        }
        block_in_place(|| {
            // The pieces of a divided batch use one place in turn.
            drop(take(&self.lent, |set| set.place == output));
            while let Some(mut set) = take(&self.spare, |_| true) {
                // A set that has changed while it was spare has a writer that must not reach another task.
                if set.count == count && set.touched().is_some_and(BTreeSet::is_empty) {
                    set.move_to(output)?;
                    self.lent.lock().push(set);
                    return Ok(());
                }
                _ = remove_tree(&set.place);
            }
            make_all()?;
            // The watches are limited for each user. Without them, the folders are searched and not reused.
            if let Ok(set) = FolderSet::watch(output, count) {
                self.lent.lock().push(set);
            }
            Ok(())
        })
    }

    /// The names in `output` that can be or hold something, in order.
    pub fn used_names(&self, output: &Path) -> io::Result<BTreeSet<OsString>> {
        let mut lent = self.lent.lock();
        let touched = lent.iter_mut().find(|set| set.place == output).and_then(FolderSet::touched).cloned();
        drop(lent);
        match touched {
            Some(names) => {
                Ok(names.into_iter().filter(|name| output.join(name).symlink_metadata().is_ok()).collect())
            }
            None => fs::read_dir(output)?.map(|entry| Ok(entry?.file_name())).collect(),
        }
    }

    /// Takes back what was lent to the attempt with this folder, and keeps it if it can be made as good as new.
    pub fn take_back(&self, attempt_folder: &Path, has_succeeded: bool) {
        while let Some(mut set) = take(&self.lent, |set| set.place.starts_with(attempt_folder)) {
            block_in_place(move || {
                if !has_succeeded || set.touched().is_none() || self.spare.lock().len() >= MAX_SPARE_SETS {
                    return;
                }
                match set.renew(&self.home) {
                    Ok(()) => self.spare.lock().push(set),
                    Err(_) => _ = remove_tree(&set.place),
                }
            });
        }
    }
}

fn take(sets: &Mutex<Vec<FolderSet>>, is_wanted: impl Fn(&FolderSet) -> bool) -> Option<FolderSet> {
    let mut sets = sets.lock();
    let index = sets.iter().position(is_wanted)?;
    Some(sets.swap_remove(index))
}

impl FolderSet {
    fn watch(place: &Path, count: u32) -> io::Result<Self> {
        if !LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::statfs(place)?.f_type as u32)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        inotify::add_watch(&inotify, place, changes)?;
        let mut set = Self {
            place: place.to_owned(),
            count,
            identity: identity_of(place)?,
            inotify,
            numbers: HashMap::new(),
            touched: Some(BTreeSet::new()),
        };
        (0..count).try_for_each(|number| set.watch_folder(number))?;
        Ok(set)
    }

    fn watch_folder(&mut self, number: u32) -> io::Result<()> {
        let folder = self.place.join(number.to_string());
        let watch = inotify::add_watch(&self.inotify, folder, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
        self.numbers.insert(watch, number);
        Ok(())
    }

    /// Returns `None` if that is not known for sure.
    fn touched(&mut self) -> Option<&BTreeSet<OsString>> {
        if self.read_events().is_err() || identity_of(&self.place).ok() != Some(self.identity) {
            self.touched = None;
        }
        self.touched.as_ref()
    }

    fn read_events(&mut self) -> rustix::io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4 << 10];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Some(touched) = &mut self.touched {
            let event = match events.next() {
                Err(Errno::AGAIN) => break,
                event => event?,
            };
            match (self.numbers.get(&event.wd()), event.file_name()) {
                (Some(_), _) if event.events().contains(ReadFlags::IGNORED) => {
                    _ = self.numbers.remove(&event.wd())
                }
                (Some(number), _) => _ = touched.insert(number.to_string().into()),
                (None, Some(name)) => _ = touched.insert(OsStr::from_bytes(name.to_bytes()).to_owned()),
                // The queue has overflowed, or the outer folder itself has changed.
                (None, None) => self.touched = None,
            }
        }
        Ok(())
    }

    fn move_to(&mut self, place: &Path) -> io::Result<()> {
        fs::rename(&self.place, place)?;
        self.place = place.to_owned();
        Ok(())
    }

    /// Moves the set to `home`, where no path of its last attempt leads, and replaces all that was touched.
    fn renew(&mut self, home: &Path) -> io::Result<()> {
        let unfit = || io::Error::other("the folders cannot be used again");
        fs::create_dir_all(home)?;
        self.move_to(&home.join(format!("{:x}", fastrand::u64(..))))?;
        if is_any_process_inside(&self.place)? {
            return Err(unfit());
        }
        for name in self.touched().ok_or_else(unfit)?.clone() {
            let path = self.place.join(&name);
            match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => remove_tree(&path)?,
                Ok(_) => fs::remove_file(&path)?,
                Err(_) => {}
            }
            if let Some(number) = name.to_str().and_then(|name| number_of(name, self.count)) {
                fs::create_dir(&path)?;
                self.watch_folder(number)?;
            }
        }
        // These events are our own.
        self.touched().ok_or_else(unfit)?;
        self.touched = Some(BTreeSet::new());
        Ok(())
    }
}

fn identity_of(folder: &Path) -> io::Result<(u64, u32)> {
    folder.symlink_metadata().map(|metadata| (metadata.ino(), metadata.mode()))
}

/// The task whose folder has this name. A name such as `01` or `+1` parses too, but is no task's.
pub fn number_of(name: &str, count: u32) -> Option<u32> {
    name.parse().ok().filter(|&number: &u32| number < count && number.to_string() == name)
}

/// A daemon that a task has left could write into the next task's output, from its working folder or an open one.
fn is_any_process_inside(folder: &Path) -> io::Result<bool> {
    let folder = folder.canonicalize()?;
    let leads_inside = |link: &Path| fs::read_link(link).is_ok_and(|place| place.starts_with(&folder));
    let is_inside = |id: i32| {
        let process = PathBuf::from(format!("/proc/{id}"));
        let mut descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        leads_inside(&process.join("cwd")) || descriptors.any(|entry| leads_inside(&entry.path()))
    };
    Ok(groups::all_ids().filter(|&id| id as u32 != std::process::id()).any(is_inside))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn the_next_task_gets_the_untouched_folders_and_nothing_that_the_last_has_left() {
        let root = tempfile::tempdir().unwrap();
        let folders = PartitionFolders::new(root.path().join("spare"));
        let (first, second) = (root.path().join("first"), root.path().join("second"));
        folders.make(&first, 40).unwrap();
        // A folder made anew can get the old inode's number, but not its watch's.
        let watches = inotify::init(CreateFlags::CLOEXEC).unwrap();
        let watch_of = |folder: PathBuf| inotify::add_watch(&watches, folder, WatchFlags::CREATE).unwrap();
        let untouched = watch_of(first.join("39"));
        fs::write(first.join("0/file"), "").unwrap();
        fs::create_dir(first.join("1/empty")).unwrap();
        fs::set_permissions(first.join("2"), fs::Permissions::from_mode(0o500)).unwrap();
        fs::remove_dir(first.join("3")).unwrap();
        fs::remove_dir(first.join("4")).unwrap();
        symlink(root.path(), first.join("4")).unwrap();
        fs::write(first.join("for-write"), "").unwrap();
        fs::create_dir(first.join("05")).unwrap();

        let used = folders.used_names(&first).unwrap();
        assert_eq!(Vec::from_iter(used), ["0", "05", "1", "2", "4", "for-write"]);
        folders.take_back(&first, true);
        folders.make(&second, 40).unwrap();

        assert_eq!(watch_of(second.join("39")), untouched);
        assert_eq!(walkdir::WalkDir::new(&second).min_depth(1).into_iter().count(), 40);
        let mode = |number: u32| second.join(number.to_string()).symlink_metadata().unwrap().mode();
        assert!((0..40).all(|number| mode(number) == mode(39)));

        fs::write(second.join("0/again"), "").unwrap();
        fs::write(root.path().join("moved"), "").unwrap();
        fs::rename(root.path().join("moved"), second.join("39/moved")).unwrap();
        assert_eq!(Vec::from_iter(folders.used_names(&second).unwrap()), ["0", "39"]);
    }

    #[test]
    fn all_is_searched_if_the_task_has_replaced_the_outer_folder() {
        let root = tempfile::tempdir().unwrap();
        let folders = PartitionFolders::new(root.path().join("spare"));
        let output = root.path().join("output");
        folders.make(&output, 40).unwrap();
        fs::rename(&output, root.path().join("aside")).unwrap();
        fs::create_dir_all(output.join("7")).unwrap();
        assert_eq!(Vec::from_iter(folders.used_names(&output).unwrap()), ["7"]);
        folders.take_back(&output, true);
        assert!(folders.spare.lock().is_empty());
    }

    #[test]
    fn folders_that_are_written_to_while_spare_are_not_lent() {
        let root = tempfile::tempdir().unwrap();
        let folders = PartitionFolders::new(root.path().join("spare"));
        let output = root.path().join("output");
        folders.make(&output, 40).unwrap();
        let held = fs::File::open(output.join("7")).unwrap();
        folders.take_back(&output, true);
        rustix::fs::mkdirat(&held, "late", rustix::fs::Mode::RWXU).unwrap();
        folders.make(&output, 40).unwrap();
        assert_eq!(output.join("7").read_dir().unwrap().count(), 0);
    }

    #[test]
    fn folders_with_a_process_in_them_are_not_kept() {
        let root = tempfile::tempdir().unwrap();
        let folders = PartitionFolders::new(root.path().join("spare"));
        let output = root.path().join("output");
        folders.make(&output, 40).unwrap();
        let mut daemon =
            std::process::Command::new("sleep").arg("60").current_dir(output.join("7")).spawn().unwrap();
        folders.take_back(&output, true);
        daemon.kill().unwrap();
        daemon.wait().unwrap();
        assert!(folders.spare.lock().is_empty());
    }

    #[test]
    fn folders_that_a_process_holds_open_are_not_kept() {
        let root = tempfile::tempdir().unwrap();
        let folders = PartitionFolders::new(root.path().join("spare"));
        let output = root.path().join("output");
        folders.make(&output, 40).unwrap();
        let held = fs::File::open(output.join("7")).unwrap();
        let mut daemon = std::process::Command::new("sleep").arg("60").stdin(held).spawn().unwrap();
        folders.take_back(&output, true);
        daemon.kill().unwrap();
        daemon.wait().unwrap();
        assert!(folders.spare.lock().is_empty());
    }
}
