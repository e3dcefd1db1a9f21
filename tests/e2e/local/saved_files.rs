//! Input and job files as people really save them.

use crate::support::User;

fn prints(user: &User, stage: &str, expected: &[u8]) {
    user.write("job.yaml", format!("stages: {{a: {{{stage}}}}}"));
    let printed = user.launcher("run -Dread.split-size=16 job.yaml").exits(0).bytes;
    assert_eq!(printed.escape_ascii().to_string(), expected.escape_ascii().to_string(), "{stage}");
}

fn fails(user: &User, stage: &str, cause: &str) {
    user.write("job.yaml", format!("files: ['*']\nstages: {{a: {{retries: 0, {stage}}}}}"));
    user.launcher("run job.yaml").exits(1).says(cause);
}

#[test]
fn how_a_file_was_saved_never_changes_a_key() {
    let user = User::new();
    let utf_16 = "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    user.write("in/unix", "é\nb\n");
    user.write("in/windows", "\u{feff}é\r\nb\r");
    user.write("in/wide", utf_16);
    user.write("in/renamed", "é\r\nb\r\n".repeat(20));
    user.script(&[], "gzip -1 < in/renamed > zipped; mv zipped in/renamed").exits(0);
    prints(&user, "read: in, combine: count, parallelism: 1", "b\t23\né\t23\n".as_bytes());
    prints(&user, "read: in/renamed, run: 'wc -l'", b"40\n0\n");
    prints(&user, "read: {path: in/windows, format: bytes}", "\u{feff}é\r\nb\r\n".as_bytes());
    prints(&user, "read: {path: in/windows, raw: true}, run: wc -c", b"9\n");
    prints(&user, "read: {path: in/renamed, raw: true}, run: gzip -d | wc -c", b"140\n");
}

#[test]
fn an_archive_or_a_table_is_refused_by_name() {
    let user = User::new();
    user.write("table.txt", b"PAR1\x15\x04\x15\n");
    user.write("book.xlsx", b"PK\x03\x04\x14\0");
    user.script(&[], "tar czf all.gz table.txt").exits(0);
    fails(&user, "read: table.txt", "table.txt: it is a Parquet file, which cannot be read as lines");
    fails(&user, "read: book.xlsx", "it is a zip archive");
    fails(&user, "read: all.gz", "it is a tar archive");
}

#[test]
fn no_split_cuts_a_quoted_field_and_no_sort_or_exchange_does() {
    let user = User::new();
    user.write("a.csv", "id;note\r\n1;\"one\ntwo\nthree, and\nfour\"\r\n2;5\" disk\r\n");
    let rows = b"[1;\"one\ntwo\nthree, and\nfour\"\n][][2;5\" disk\n]";
    let bracketed = "run: 'printf [; cat; printf \"]\\0\"'";
    user.write("job.yaml", format!("stages: {{a: {{read: {{path: a.csv, header: skip}}, {bracketed}}}}}"));
    let mut printed = user.launcher("run -Dread.split-size=18 job.yaml").exits(0).says(" 2 records, ").bytes;
    printed.retain(|&byte| byte != 0);
    assert_eq!(printed.escape_ascii().to_string(), rows.escape_ascii().to_string());

    fails(&user, "read: a.csv, sorted: true", "a field holds a line break");
    fails(
        &user,
        "read: a.csv}, b: {from: {a: forward}}, c: {from: {b: range}, parallelism: 2",
        "a field holds a line break",
    );
    fails(&user, "read: a.csv}, b: {from: {a: rebalance}", "a field holds a line break");
    prints(&user, "read: {path: a.csv, format: lines}, sorted: true, parallelism: 1, run: wc -l", b"6\n");
}

#[test]
fn globs_have_braces_and_each_file_is_read_once() {
    let user = User::new();
    for name in ["t/day=08/a", "t/day=09/_from=web/b", "t/day=10/c", "t/day=10/d._COPYING_", "t/day=11/e"] {
        user.write(name, &name[name.len() - 1..]);
    }
    prints(&user, "read: 't/day={08..10}'", b"a\nb\nc\n");
    prints(&user, "read: ['t/*/{a,e,none}', 't/day=[^0]*', 't/../t/day=08']", b"a\ne\nc\n");
    prints(&user, "read: {path: [t/day=12, 't/*/a'], optional: true}", b"a\n");
    prints(&user, "read: {path: 't/day=12/*', optional: true}, run: wc -l", b"0\n");
    prints(&user, "each: {glob: 't/day=12/*', optional: true}, run: 'false'", b"");
    prints(
        &user,
        "run: echo base}, b: {each: {glob: none, optional: true}, from: {a: forward}, run: cat $LAUNCHER_INPUTS/a",
        b"base\n",
    );
    user.write("job.yaml", "stages: {a: {read: 't/day={12,13}'}}");
    user.launcher("run job.yaml").exits(2).says("nothing matches");
}

#[test]
fn a_task_knows_its_file_by_a_name_that_other_matches_do_not_change() {
    let user = User::new();
    user.write("t/day=1/x/a.txt", "one line\nand a second line\n");
    let path = user.path("t/day=1/x/a.txt").display().to_string();
    let variables =
        "echo $LAUNCHER_INPUT_FILE $map_input_file $mapreduce_map_input_start ${mapred_task_id#*_m_}";
    let expected = format!("{path} {path} 0 000000_0\n{path} {path} 13 000001_0\n");
    prints(&user, &format!("read: t, run: '{variables}'"), expected.as_bytes());

    let name = "run: 'test -f $LAUNCHER_INPUT_FILE; echo ${LAUNCHER_INPUT_FILE#$LAUNCHER_INPUTS/}'";
    for glob in ["t", "t/*/*/*.txt", "t/day=1/x/a.txt", "t/day=1/x/*"] {
        prints(&user, &format!("each: {{glob: '{glob}'}}, {name}"), b"day=1/x/a.txt\n");
    }
    user.write("t/day=2/b.txt", "");
    prints(&user, "each: {glob: t, batch: 2}, run: 'echo ${LAUNCHER_INPUT_FILE-several}'", b"several\n");
}

#[test]
fn parameters_shared_variables_and_anchors_work_throughout_a_job_file() {
    let user = User::with_job(
        r"---
params: {model: small, tasks: 2}
env: {SHARED: 'all ${model}', OWN: shared}
x-defaults: &defaults
  parallelism: ${tasks}
  run: echo $(cat made) $SHARED $OWN
setup: echo $SHARED > made
stages:
  a:
    <<: *defaults
    env: {OWN: '${model} ${HOME} $${model}'}
--- # the end
",
    );
    let line = "all large all large large ${HOME} ${model}\n";
    user.launcher("run job.yaml --model large --tasks 3").exits(0).prints(&line.repeat(3));
    user.launcher("run job.yaml --tasks many")
        .exits(2)
        .says("job.yaml:10:")
        .says("its parameter makes it `many`");

    user.write(
        "job.yaml",
        "params: {v: 2}\nstages: {a: {run: 'true', image: 'py:${v}', resources: {memory: '${v} GiB'}}}",
    );
    let objects = user
        .launcher("run --dry-run -t k8s-per-job -Dkubernetes.launcher.image.ref=l job.yaml --v 3")
        .exits(0);
    assert!(objects.stdout().contains("image: py:3") && objects.stdout().contains("memory: '3072Mi'"));

    user.write("job.yaml", "stages: {a: {run: 'true'}}\n---\nname: second\n");
    user.launcher("run job.yaml").exits(2).says("job.yaml:2:1: a second YAML document begins here");
}

#[test]
fn setup_gets_a_secret_that_the_stages_are_kept_from() {
    let user = User::with_job(
        "{env: {TOKEN: {secret: pip, key: t}}, setup: 'echo ${#TOKEN} > n', stages: {a: {env: {TOKEN: ''}, run: 'echo $(cat n) ${#TOKEN}'}}}",
    );
    user.place.add_secret("pip", "t", "seven!!");
    user.launcher("run job.yaml").exits(0).prints("7 0\n");
}

#[test]
fn a_script_that_cannot_start_says_why() {
    let user = User::new();
    for (name, text) in [
        ("dos.sh", "#!/bin/sh\r\nset -e\r\n"),
        ("fine.sh", "#!/bin/sh\n"),
        ("marked.sh", "\u{feff}#!/bin/sh\n"),
        ("far.py", "#!/opt/none/python\n"),
        ("env.py", "#!/usr/bin/env python9\n"),
        ("plain.sh", "#!/bin/sh\n"),
    ] {
        user.write(name, text);
        user.set_mode(name, if name == "plain.sh" { 0o644 } else { 0o755 });
    }
    for (command, cause) in [
        ("./dos.sh", "`./dos.sh` has Windows line ends (CRLF)"),
        ("fine.sh", "not on the PATH, so write `./fine.sh`"),
        ("./far.py", "needs the interpreter `/opt/none/python`"),
        ("./env.py", "needs the interpreter `python9`"),
        ("./plain.sh", "is not executable"),
        ("./absent.sh", "list it under `files`"),
    ] {
        fails(&user, &format!("run: [{command}]"), cause);
        fails(&user, &format!("run: 'echo | A=1 {command}'"), cause);
    }
    fails(&user, "run: [./marked.sh]", "has a byte order mark");
    fails(&user, "run: [sh fine.sh]", "put a comma between");
    fails(&user, "run: sh dos.sh", "`dos.sh` has Windows line ends");
}

#[test]
fn a_job_that_would_lose_a_file_or_its_output_folder_is_refused() {
    let user = User::with_job("stages: {a: {run: cat words}}");
    user.write("a/words", "a\n");
    user.write("b/words", "b\n");
    user.launcher("run -Dyarn.ship-files=a/words;b/words job.yaml").exits(2).says("would both be `words`");
    user.write("job.yaml", "stages: {a: {run: 'true', env: {LAUNCHER_OUTPUT: elsewhere}}}");
    user.launcher("run job.yaml").exits(2).says("the launcher sets `LAUNCHER_OUTPUT` itself");
}
