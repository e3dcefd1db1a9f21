//! The examples and the probe, built as a user would: in a fresh crate outside the checkout that depends on the SDK.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::User;

const SOURCES: [(&str, &str); 4] = [
    ("wordcount", "examples/sdk"),
    ("join", "examples/sdk"),
    ("pagerank", "examples/sdk"),
    ("probe", "tests/e2e/programs"),
];

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let (fresh, root) = (tempfile::tempdir().unwrap(), checkout());
    let mut manifest = format!(
        r#"package = {{name = "fresh", edition = "2024"}}
profile.dev = {{debug = false, strip = true}}
[dependencies]
launcher-sdk.path = {:?}
fastrand = "2"
serde = {{version = "1", features = ["derive"]}}
"#,
        root.join("crates/sdk")
    );
    for (name, folder) in SOURCES {
        manifest +=
            &format!("[[bin]]\nname = {name:?}\npath = {:?}\n", root.join(format!("{folder}/{name}.rs")));
    }
    fs::write(fresh.path().join("Cargo.toml"), manifest).unwrap();
    fs::copy(root.join("Cargo.lock"), fresh.path().join("Cargo.lock")).unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    let mut build = Command::new(env!("CARGO"));
    let built =
        build.args(["build", "--offline", "--target-dir"]).arg(&target).current_dir(&fresh).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    target.join("debug")
});

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

impl User {
    /// With all of them in the working directory, and tasks on a system that can load them.
    pub fn with_programs() -> Self {
        let built = LazyLock::force(&BUILT);
        let user = Self::new();
        SOURCES.iter().for_each(|(name, _)| symlink(built.join(name), user.path(name)).unwrap());
        user.configure(&user.place.with_debian());
        user
    }
}
