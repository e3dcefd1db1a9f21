//! On a cluster with Kerberos and two ResourceManagers, one test at a time.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use crate::lab;
use crate::support::{Ended, Running, User, eventually, unused_address};

const KEYTAB: &str = "security.kerberos.login.keytab";

fn with_keytab(job: &str) -> User {
    let (user, keytab) = (User::with_job(job), lab::configuration_folder().join("alice.keytab"));
    let login =
        format!("{KEYTAB}: {}\nsecurity.kerberos.login.principal: alice@LAB.TEST\n", keytab.display());
    user.write("../conf/config.yaml", user.place.config() + &login);
    user
}

fn with_ticket(mut command: Command) -> Ended {
    command.env("KRB5CCNAME", lab::configuration_folder().join("alice.ccache"));
    Running::new(command).wait()
}

#[test]
fn a_ticket_from_kinit_runs_a_job_whose_containers_have_only_tokens() {
    let user = User::new();
    let out = format!("hdfs://{}/out", user.place.folder);
    user.write("write.yaml", format!("stages: {{a: {{run: 'klist || echo no ticket', write: '{out}'}}}}"));
    let kinds =
        r#"grep -a -o -E "HDFS_DELEGATION_TOKEN|YARN_AM_RM_TOKEN" "$HADOOP_TOKEN_FILE_LOCATION" | uniq"#;
    user.write("read.yaml", format!("stages: {{a: {{read: '{out}', run: 'cat; {kinds}'}}}}"));
    user.launcher("run write.yaml").exits(2).says("the cluster needs a Kerberos ticket").says("kinit");
    with_ticket(user.command("run write.yaml")).exits(0);
    with_ticket(user.command("run read.yaml")).exits(0).prints("no ticket\nHDFS_DELEGATION_TOKEN\n");

    let mut as_bob = user.command("run -Dyarn.staging-directory=/ read.yaml");
    as_bob.env("HADOOP_PROXY_USER", "bob");
    with_ticket(as_bob).exits(0);
    let users = user
        .place
        .applications()
        .iter()
        .map(|application| application["user"].to_string())
        .collect::<Vec<_>>();
    assert_eq!(crate::support::sorted(users).concat(), r#""alice""alice""bob""#);
}

#[test]
fn a_principal_that_a_rule_maps_owns_its_job_whatever_the_default_file_system() {
    let user = User::with_job("stages: {a: {run: echo hi}}");
    let name_node = lab::property("fs.defaultFS").unwrap();
    let keytab = lab::configuration_folder().join("JDoe.keytab");
    user.configure(&format!(
        "{KEYTAB}: {}\nsecurity.kerberos.login.principal: JDoe@LAB.TEST\n",
        keytab.display()
    ));
    let options = format!(
        "-Dflink.hadoop.fs.defaultFS=gs://bucket -Dyarn.staging-directory={name_node}/ -Dyarn.launcher.binary={name_node}/launcher"
    );
    let application =
        user.launcher(&format!("run -o json {options} job.yaml")).exits(0).json()["applicationId"].take();
    let application = application.as_str().unwrap();
    assert_eq!(lab::application(application)["user"], "jdoe");
    assert_eq!(user.status(application)["state"], "FINISHED");
}

#[test]
fn a_token_file_is_a_login_and_its_tokens_outlast_the_job() {
    let mut user = User::with_job("stages: {a: {run: echo hi}}");
    lab::control(&format!("tokens {}", user.path("tokens").display()));
    user.variables.push(("HADOOP_TOKEN_FILE_LOCATION", user.path("tokens").into()));
    for _ in 0..2 {
        user.launcher("run job.yaml").exits(0).prints("hi\n");
    }
}

#[test]
fn a_keytab_runs_a_job_at_each_level_of_protection() {
    let user = with_keytab("stages: {a: {run: 'echo ${#LONG}'}}");
    // Longer than one protected message, so that the launch travels in several.
    let long = format!(
        "-Dcontainerized.taskmanager.env.LONG={0} -Dcontainerized.master.env.LONG={0}",
        "x".repeat(100_000)
    );
    for level in ["authentication", "integrity", "Privacy"] {
        user.launcher(&format!("run -Dflink.hadoop.hadoop.rpc.protection={level} {long} job.yaml"))
            .exits(0)
            .prints("100000\n");
    }
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let user = with_keytab("stages: {a: {run: 'true'}}");
    let cases = [
        ("-Dsecurity.kerberos.login.principal=carol", 2, "cannot log in as carol with "),
        (&format!("-D{KEYTAB}=none"), 2, "none: No such file"),
        (
            "-Dflink.yarn.resourcemanager.principal=other/_HOST@LAB.TEST",
            3,
            "it claims to be yarn/localhost@LAB.TEST",
        ),
        ("-Dflink.hadoop.hadoop.security.authentication=simple", 3, "if it wants Kerberos"),
    ];
    for (option, code, message) in cases {
        user.launcher(&format!("run {option} job.yaml")).exits(code).says(message);
    }
    assert!(user.place.applications().is_empty());
}

#[test]
fn a_name_service_is_used_when_its_first_name_node_is_down_or_hangs() {
    let user = with_keytab("stages: {a: {run: echo hi}}");
    let active = lab::property("fs.defaultFS").unwrap().replace("hdfs://", "");
    let behind = |first: SocketAddr| {
        let service = [
            "fs.defaultFS=hdfs://lab".to_owned(),
            "dfs.ha.namenodes.lab=a,b".to_owned(),
            format!("dfs.namenode.rpc-address.lab.a={first}"),
            format!("dfs.namenode.rpc-address.lab.b={active}"),
        ];
        service.map(|setting| format!("-Dflink.hadoop.{setting}")).join(" ")
    };
    let closed = unused_address("127.0.0.1");
    user.launcher(&format!("run --id j {} job.yaml", behind(closed))).exits(0).prints("hi\n");
    let hung = TcpListener::bind("127.0.0.1:0").unwrap();
    user.launcher(&format!("logs j -Dclient.timeout=18s {}", behind(hung.local_addr().unwrap())))
        .exits(0)
        .prints("hi\n");
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn a_job_outlives_its_first_token_and_two_changes_of_resource_manager() {
        let user = with_keytab(
            r#"
params: {gate: null}
stages:
  a: {run: 'echo begun >&2; until [ -e "$gate" ]; do sleep 0.2; done; echo $LAUNCHER_ATTEMPT'}
  b: {from: {a: broadcast}, resources: {memory: 1g}, run: cat}"#,
        );
        user.write("short.yaml", "stages: {a: {run: echo short}}");
        let run = user.start(&format!("run --id j job.yaml --gate {}", user.path("open").display()));
        user.await_log("j", "begun");
        let since = lab::log_of("rm1").len();
        eventually("the first token to be refused", || {
            let log = lab::log_of("rm1");
            log[since..]
                .split_once("Rolling master-key for amrm-tokens")?
                .1
                .contains("Activating next master key")
                .then_some(())
        });

        lab::control("stop rm1");
        lab::control("activate rm2");
        // A host that hangs is worse than one that refuses: it takes the connection, and never answers.
        let hung = TcpListener::bind("127.0.0.1:0").unwrap();
        let first_hangs = format!(
            "-Dflink.yarn.resourcemanager.address.rm1=localhost:{}",
            hung.local_addr().unwrap().port()
        );
        assert_eq!(
            user.launcher(&format!("status j -o json {first_hangs}")).exits(0).json()["state"],
            "RUNNING"
        );
        user.launcher(&format!("run {first_hangs} short.yaml")).exits(0).prints("short\n");
        lab::control("start rm1");
        lab::control("stop rm2");
        lab::control("activate rm1");
        user.write("open", "");
        run.wait().exits(0).prints("0\n");
        assert_eq!(user.events("j", "jobmanager").len(), 1);
        eventually("YARN to hear", || {
            (lab::application(user.status("j")["applicationId"].as_str()?)["finalStatus"] == "SUCCEEDED")
                .then_some(())
        });
        lab::control("start rm2");
    }
}

/// A library of the node's, built for its older glibc, would crash the static launcher. The trap stands for it.
#[test]
fn the_wheel_runs_the_example_and_its_containers_load_no_library_of_the_nodes() {
    let user = User::new();
    let own_binary = user.place.config().replace("yarn.launcher.binary: hdfs:///launcher\n", "");
    user.write("../conf/config.yaml", own_binary);
    let installed = |binary: &str, line: &str| {
        let folder = std::env::var("LAUNCHER_TEST_INSTALLED").unwrap();
        let mut command = user.command_of(format!("{folder}/wheel/bin/{binary}"));
        command.args(line.split_whitespace());
        with_ticket(command)
    };
    installed("launcher", "init").exits(0);
    let counts = installed("launcher", "run -t local wordcount.yaml").exits(0).stdout();
    installed("launcher", "doctor").exits(0).shows("the ResourceManager answers alice");

    user.write_trap_library("libgssapi_krb5.so.2");
    let path = format!("env.LD_LIBRARY_PATH={}", user.path("").display());
    let run = format!("run -Dcontainerized.master.{path} -Dcontainerized.taskmanager.{path} wordcount.yaml");
    installed("launcher", &run).exits(0).prints(&counts);
    installed("launcher-static", "run wordcount.yaml")
        .exits(2)
        .says("the static launcher cannot load its library");
}
