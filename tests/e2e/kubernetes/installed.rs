//! From each way of installing to a finished job, with no option but the target and no image of ours on the nodes.

use std::path::{Path, PathBuf};

use crate::place::given;
use crate::support::{Ended, Running, User, unused_address};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A user with no configuration and only the submitter's Role, in a `restricted` namespace.
struct Newcomer {
    user: User,
    launcher: PathBuf,
}

impl Newcomer {
    fn new(way: &str) -> Self {
        let mut user = User::new();
        let images = user.place.kubectl("get nodes -o jsonpath={.items[*].status.images[*].names}");
        assert!(!images.contains("launcher"), "{images}");
        user.place.enforce_restricted();
        user.place.add_submitter("newcomer");
        user.write("../conf/config.yaml", "");
        user.variables.push(("KUBECONFIG", user.place.kubeconfig_as("newcomer").into()));
        let newcomer = Self { user, launcher: Path::new(&given("INSTALLED")).join(way).join("bin/launcher") };
        newcomer.launcher("init").exits(0);
        newcomer
    }

    fn launcher(&self, line: &str) -> Ended {
        let mut command = self.user.command_of(&self.launcher);
        command.args(line.split_whitespace());
        Running::new(command).wait()
    }

    fn counts(&self) -> String {
        let counts = self.launcher("run wordcount.yaml").exits(0).stdout();
        assert!(counts.contains("the"), "{counts}");
        counts
    }

    fn run_the_example(&self) {
        self.launcher("doctor -t k8s-per-job").exits(0);
        self.launcher("run -t k8s-per-job wordcount.yaml").exits(0).prints(&self.counts());
    }
}

#[test]
fn the_wheel_runs_the_example_and_a_detached_one_survives_the_loss_of_its_job_manager() {
    let newcomer = Newcomer::new("wheel");
    newcomer.run_the_example();

    // The quota keeps the job from ending before its JobManager is lost.
    let place = &newcomer.user.place;
    place.kubectl("wait pods --all --for=delete --timeout=120s");
    place.add_quota("one-pod", "pods=1");
    newcomer.launcher("run -t k8s-per-job -d --id j wordcount.yaml").exits(0);
    newcomer
        .user
        .await_status("j", |status| status["reason"].as_str().is_some_and(|reason| reason.contains("quota")));
    let lost = place.pods("j", "jobmanager")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    place.kubectl(&format!("delete pod {lost}"));
    place.kubectl("delete quota one-pod");
    newcomer.launcher("logs j --printed --follow").exits(0).prints(&newcomer.counts());
}

#[test]
fn cargo_installs_the_same_from_a_path() {
    Newcomer::new("path").run_the_example();
}

#[test]
fn cargo_installs_the_same_from_a_git_url() {
    Newcomer::new("git").run_the_example();
}

#[test]
fn a_release_has_its_five_files_with_their_checksums() {
    let user = User::new();
    let name = format!("launcher-{VERSION}-x86_64-linux");
    let script = format!(
        "set -e; here=$PWD; cd {}/release; sha256sum --check SHA256SUMS |
          sed 's/-py3.*manylinux_2_17.*whl/-for-glibc-2.17.whl/' | LC_ALL=C sort
        tar -xf {name}.tar.gz -C $here; $here/{name}/launcher --version; $here/{name}/launcher-static --version
        tar -xOf {name}-image.tar manifest.json | grep -o 'launcher:[0-9.]*'",
        given("INSTALLED")
    );
    user.script(&[], &script).exits(0).prints(&format!(
        "{name}-image.tar: OK\n{name}.tar.gz: OK\nlauncher-job-{VERSION}.tgz: OK\nlauncher-operator-{VERSION}.tgz: OK\n\
         per_job_launcher-{VERSION}-for-glibc-2.17.whl: OK\n\
         launcher {VERSION}\nlauncher {VERSION}\nlauncher:{VERSION}\n"
    ));
}

/// Fedora's `nsswitch.conf` names modules that crash a static glibc. This needs root, which a lab has.
#[test]
fn the_static_launcher_loads_no_name_service_module_of_its_host() {
    let user = User::new();
    user.write_trap_library("libnss_trap.so.2");
    user.write("nsswitch.conf", "hosts: trap files\n");
    // Nothing listens on a port that was just free.
    let port = unused_address("127.0.0.1").port();
    let look_up = |binary: &str| {
        let push = format!("image push localhost:{port}/a --base localhost:{port}/b");
        let launcher = format!("{}/wheel/bin/{binary}", given("INSTALLED"));
        let script = format!(
            "mount --bind nsswitch.conf /etc/nsswitch.conf && LD_LIBRARY_PATH=$PWD {launcher} {push}"
        );
        user.script(&["unshare", "--mount"], &script)
    };
    look_up("launcher").exits(99);
    look_up("launcher-static").exits(3).says("Connection refused");
}
