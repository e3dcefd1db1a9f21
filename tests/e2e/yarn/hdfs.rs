//! `hdfs://` in `read` and `write`.

use crate::lab;
use crate::support::{User, random_text, sorted};

const COPY: &str = "params: {in: null, out: null}\nstages: {a: {read: '${in}', write: '${out}'}}";

fn parts(folder: &str) -> String {
    let names = lab::names_in(folder);
    assert_eq!(names[0], "_SUCCESS");
    names.iter().map(|name| lab::read(&format!("{folder}/{name}")).unwrap()).collect()
}

#[test]
fn a_detached_job_reads_across_blocks_and_commits_through_lost_containers() {
    let user = User::new();
    let (folder, text) = (&user.place.folder, random_text(1, 300_000));
    lab::write(&format!("{folder}/in/a b.txt"), &text);
    let job = format!(
        r#"
config: {{read.split-size: 700k}}
stages:
  lines: {{read: 'hdfs://{folder}/in'}}
  copy:
    from: {{lines: hash}}
    parallelism: 3
    write: {}{folder}/deep/out
    run: 'cat; [ $LAUNCHER_TASK$LAUNCHER_ATTEMPT != 20 ] || {{ echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600; }}'"#,
        lab::property("fs.defaultFS").unwrap()
    );
    user.write("job.yaml", job);
    user.launcher("run -d --id j job.yaml").exits(0);
    let victim = user.await_log("j", "held on");
    user.await_status("j", |status| status["stages"][1]["tasks"]["finished"] == 2);
    user.place.kill_job_manager("j");
    crate::support::eventually("a successor", || (user.events("j", "jobmanager").len() == 2).then_some(()));
    user.place.kill_task_manager("j", &victim);
    user.launcher("status j --follow").exits(0);
    assert!(sorted(parts(&format!("{folder}/deep/out")).lines()) == sorted(text.lines()));
    assert_eq!(lab::names_in(&format!("{folder}/deep")), ["out"]);
    user.place.await_released("j");
    assert_eq!(user.place.application("j")["finalStatus"], "SUCCEEDED");
}

#[test]
fn globs_and_hidden_names_follow_the_rules_of_a_disk() {
    let user = User::with_job("params: {in: null}\nstages: {a: {read: '${in}', parallelism: 1}}");
    for file in
        ["in/b.txt", "in/a.txt", "in/_SUCCESS", "in/.tmp/c.txt", "in/sub/d.txt", "_raw/e.txt", "f[1].txt"]
    {
        user.write(file, file);
        lab::write(&format!("{}/{}", user.place.folder, file.replace('[', "%5B").replace(']', "%5D")), file);
    }
    let read = |pattern: &str| user.launcher(&format!("run -t local job.yaml --in {pattern}"));
    let on_hdfs = |pattern: &str| read(&format!("hdfs://{}/{pattern}", user.place.folder));
    for pattern in [
        "in",
        "in/*",
        "in/**",
        "in/**/*.txt",
        "*/?.txt",
        "_raw/*.txt",
        "in/_S*",
        "f[1].txt",
        "in/[ab].txt",
        "{in/{a,none},_raw/e}.txt",
    ] {
        on_hdfs(pattern).exits(0).prints(&read(pattern).exits(0).stdout());
    }
    on_hdfs("in/*.csv").exits(1).says("nothing matches hdfs://localhost:");
    on_hdfs("in/a.txt/b").exits(1).says("stage a: ");
    on_hdfs("none").exits(1).says("/none does not exist");
}

#[test]
fn output_is_replaced_only_on_request_and_never_over_the_input() {
    let user = User::with_job(COPY);
    let folder = &user.place.folder;
    ["one", "two"].iter().for_each(|name| lab::write(&format!("{folder}/{name}/file"), name));
    lab::write(&format!("{folder}/empty/file"), "");
    let copy = |options: &str, from: &str, to: &str| {
        user.launcher(&format!(
            "run {options} job.yaml --in hdfs://{folder}/{from} --out hdfs://{folder}/{to}"
        ))
    };
    copy("", "one", "out").exits(0);
    copy("", "two", "out").exits(1).says("already exists");
    copy("-Doutput.overwrite=true", "out", "out").exits(1).says("which the job uses");
    copy("-Doutput.overwrite=true", "two", "one/file").exits(1).says("cannot be an output folder");
    assert_eq!(parts(&format!("{folder}/out")), "one\n");
    copy("-Doutput.overwrite=true", "two", "out").exits(0);
    assert_eq!(parts(&format!("{folder}/out")), "two\n");
    copy("-Doutput.overwrite=true", "empty", "out").exits(0);
    assert_eq!(lab::names_in(&format!("{folder}/out")), ["_SUCCESS", "part-00000"]);
    assert_eq!(lab::names_in(folder), ["alice", "empty", "one", "out", "two"]);
    user.launcher("run job.yaml --in job.yaml --out /tmp/out").exits(2).says("write to an hdfs:// URL");
}

#[test]
fn a_file_may_grow_under_a_job_but_not_be_replaced() {
    let user = User::with_job(
        r#"
params: {in: null, gate: null}
config: {taskmanager.count: 1}
stages:
  a: {read: '${in}', parallelism: 2, retries: 0, run: 'cat; echo begun >&2; until [ -e $gate ]; do sleep 0.1; done'}"#,
    );
    let file = format!("{}/in.txt", user.place.folder);
    let run_around = |id: &str, change: &dyn Fn()| {
        lab::write(&file, "1\n2\n3\n4\n");
        let gate = user.path(id);
        let run = user.start(&format!("run --id {id} job.yaml --in hdfs://{file} --gate {}", gate.display()));
        user.await_log(id, "begun");
        change();
        user.write(id, "");
        run.wait()
    };
    run_around("appended", &|| _ = lab::web_hdfs("POST", &file, "APPEND", "5\n").exits(0))
        .exits(0)
        .prints("1\n2\n3\n4\n");
    run_around("replaced", &|| lab::write(&file, "5\n6\n7\n8\n")).exits(1).says("in.txt: the file has been");
    let refill = || {
        lab::web_hdfs("POST", &file, "TRUNCATE&newlength=0", "").exits(0);
        lab::web_hdfs("POST", &file, "APPEND", "1\n2\n30\n40\n").exits(0);
    };
    run_around("refilled", &refill).exits(1).says("in.txt: the file has been rewritten");
    run_around("cut", &|| _ = lab::web_hdfs("POST", &file, "TRUNCATE&newlength=0", "").exits(0))
        .exits(1)
        .says("in.txt: the file has shrunk");
}

#[test]
fn resume_notices_another_file_of_the_same_size_and_time() {
    let user = User::with_job("params: {in: null}\nstages: {a: {read: '${in}', run: cat}}");
    let (folder, file) = (&user.place.folder, format!("{}/in.txt", user.place.folder));
    user.configure(&format!("checkpoint.dir: hdfs://{folder}/checkpoints\ncheckpoint.keep: true\n"));
    for (flag, content, restored) in [("--id", "1\n", 0), ("--resume", "2\n", 0), ("--resume", "2\n", 1)] {
        if restored == 0 {
            lab::write(&file, content);
            lab::web_hdfs("PUT", &file, "SETTIMES&modificationtime=1000000", "").exits(0);
        }
        user.launcher(&format!("run -t local {flag} j job.yaml --in hdfs://{file}")).exits(0).prints(content);
        assert_eq!(user.events("j", "restored").len(), restored);
    }
}

#[test]
fn a_private_output_stays_private() {
    let user = User::with_job(
        "params: {out: null}\nstages: {a: {run: 'echo a; umask 77; echo key >$LAUNCHER_OUTPUT/key', write: '${out}'}}",
    );
    let out = format!("{}/out", user.place.folder);
    lab::write(&format!("{out}/old"), "");
    lab::web_hdfs("PUT", &out, "SETPERMISSION&permission=750", "").exits(0);
    user.launcher(&format!("run -Doutput.overwrite=true job.yaml --out hdfs://{out}")).exits(0);
    let mode = |name: &str| {
        lab::web_hdfs("GET", &format!("{out}{name}"), "GETFILESTATUS", "").json()["FileStatus"]["permission"]
            .take()
    };
    assert_eq!(["", "/part-00000", "/key"].map(mode), ["750", "640", "600"]);
}

#[test]
fn partitions_are_replaced_and_no_hidden_folder_stays() {
    let user = User::new();
    let table = format!("{}/table", user.place.folder);
    [1, 2].iter().for_each(|day| lab::write(&format!("{table}/day={day}/old.parquet"), "old"));
    user.write(
        "job.yaml",
        format!(
            "stages: {{a: {{run: 'cd $LAUNCHER_OUTPUT; mkdir -p day=2 day=3/h=0; : > day=2/new.parquet; : > day=3/h=0/new.parquet', write: {{path: 'hdfs://{table}', replace: partitions}}}}}}"
        ),
    );
    user.launcher("run --id j job.yaml").exits(0);
    user.write(
        "job.yaml",
        format!(
            "stages: {{a: {{run: ': > $LAUNCHER_OUTPUT/whole.parquet', write: 'hdfs://{table}/day=1'}}}}"
        ),
    );
    user.launcher("run --id k -Doutput.overwrite=true job.yaml").exits(0);
    ["j", "k"].iter().for_each(|id| user.place.await_released(id));

    let names = |folder: &str| lab::names_in(&format!("{table}/{folder}")).join(" ");
    assert_eq!(names(""), "_SUCCESS day=1 day=2 day=3");
    assert_eq!(
        [names("day=1"), names("day=2"), names("day=3/h=0")],
        ["_SUCCESS whole.parquet", "new.parquet", "new.parquet"]
    );
    assert!(lab::names_in(&user.place.folder).iter().all(|name| !name.starts_with('.')));
}

#[test]
fn what_hadoop_s_own_codecs_write_is_read_under_any_name() {
    let user = User::with_job("stages: {a: {read: in, run: cksum}}");
    user.write("whole", random_text(1, 30_000));
    let lz4 = lab::control("jars lz4-java org.lz4:lz4-java:1.8.0");
    let class_path = format!("{}:{}/*", lab::control("classpath").trim(), lz4.trim());
    let source = crate::support::programs::checkout().join("tests/e2e/programs/Compress.java");
    let script = format!(
        "set -e; mkdir in; java -cp '{class_path}' {} whole in/a.snappy in/a.lz4 in/a.deflate in/a.bz2 in/a.gz
        for file in in/*; do cp $file $file.renamed; done; cksum < whole",
        source.display()
    );
    let sum = user.script(&[], &script).exits(0).stdout();
    user.launcher("run -t local job.yaml").exits(0).prints(&sum.repeat(10));
}

#[test]
fn a_default_acl_takes_the_place_of_a_strict_umask() {
    let user = User::with_job(COPY);
    let folder = &user.place.folder;
    user.write("in.txt", "a\n");
    user.configure("flink.hadoop.fs.permissions.umask-mode: u=rwx,g=rx,o=\n");
    lab::write(&format!("{folder}/shared/other"), "");
    let entries = "user:hive:rwx,default:user:hive:rwx";
    lab::web_hdfs("PUT", &format!("{folder}/shared"), &format!("MODIFYACLENTRIES&aclspec={entries}"), "")
        .exits(0);
    // The group's bits are the mask, which bounds what a named user may do.
    let under_acl = if lab::is_hadoop_2() { "640" } else { "666" };
    for (parent, mode) in [("shared", under_acl), ("plain", "640")] {
        let out = format!("{folder}/{parent}/out");
        user.launcher(&format!("run job.yaml --in in.txt --out hdfs://{out}")).exits(0);
        let part = format!("{out}/{}", lab::names_in(&out)[1]);
        assert_eq!(lab::web_hdfs("GET", &part, "GETFILESTATUS", "").json()["FileStatus"]["permission"], mode);
    }
}

#[test]
fn a_view_serves_as_the_default_file_system_and_in_urls() {
    let user = User::with_job(COPY);
    let folder = &user.place.folder;
    lab::write(&format!("{folder}/real/in.txt"), "a\n");
    let root = lab::property("fs.defaultFS").unwrap();
    let table = "-Dflink.hadoop.fs.viewfs.mounttable.c";
    let view = format!(
        "-Dflink.hadoop.fs.defaultFS=viewfs://c {table}.link./data={root}{folder}/real {table}.linkFallback=hdfs://lab:8020/"
    );
    user.launcher(&format!("run {view} job.yaml --in viewfs:///data/*.txt --out viewfs://c/data/out"))
        .exits(0);
    assert_eq!(parts(&format!("{folder}/real/out")), "a\n");

    // This output is a mount, and a copy of a whole file is named by its place within the view.
    user.write("names.yaml", "stages: {a: {each: {glob: 'viewfs://c/data/*.txt'}, run: 'ls $LAUNCHER_INPUTS', write: 'viewfs://c/names'}}");
    user.launcher(&format!("run {view} {table}.link./names={root}{folder}/listed names.yaml")).exits(0);
    assert_eq!(parts(&format!("{folder}/listed")), "in.txt\n");
}
